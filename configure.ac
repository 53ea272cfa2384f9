AC_PREREQ([2.69])
AC_INIT([localvol], [0.1.0])
AC_CONFIG_SRCDIR([common/error.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([DEPS], [libudev blkid fdisk >= 2.36 mount libcurl >= 7.80 jansson >= 2.13 yaml-0.1 libsystemd >= 247
                           libmicrohttpd >= 0.9.71 libnghttp2 >= 1.40 libprotobuf-c >= 1.3])
AC_CHECK_PROGS([PROTOC_C], [protoc-c protoc])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing; install protobuf-c-compiler])])
dnl Only its header: the agent loads the library when a class asks for encryption.
PKG_CHECK_MODULES([CRYPTSETUP], [libcryptsetup >= 2.4])
DEPS_CFLAGS="$DEPS_CFLAGS $CRYPTSETUP_CFLAGS"
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

dnl LV_TRY_FLAGS(VARIABLE, FLAGS): appends each flag that the tool chain accepts.
AC_DEFUN([LV_TRY_FLAGS], [
  for lv_flag in $2; do
    AC_MSG_CHECKING([whether $CC accepts $lv_flag])
    lv_saved=$CFLAGS
    CFLAGS="$CFLAGS -Werror $lv_flag"
    AC_LINK_IFELSE([AC_LANG_SOURCE([int main(void) { return 0; }])],
                   [$1="$$1 $lv_flag"; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
    CFLAGS=$lv_saved
  done])

WARN_CFLAGS="-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes"
WARN_CFLAGS="$WARN_CFLAGS -Wwrite-strings -Wundef -Wvla -Wpointer-arith -Wno-unused-parameter"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

LV_TRY_FLAGS([HARDEN_CFLAGS], [-fPIE -fstack-protector-strong -fstack-clash-protection -fcf-protection])
LV_TRY_FLAGS([HARDEN_LDFLAGS], [-pie -Wl,-z,relro -Wl,-z,now -Wl,-z,noexecstack -Wl,--as-needed])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [HARDEN_CFLAGS="$HARDEN_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"],
      dnl Fortification needs the optimiser, and a distribution may have chosen its own level.
      [AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if defined _FORTIFY_SOURCE || !defined __OPTIMIZE__
#error
#endif
]])], [HARDEN_CFLAGS="$HARDEN_CFLAGS -D_FORTIFY_SOURCE=2"])])
AC_SUBST([HARDEN_CFLAGS])
AC_SUBST([HARDEN_LDFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
