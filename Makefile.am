AM_CPPFLAGS = -include config.h -I$(top_srcdir) $(DEPS_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=gnu17 -pthread $(WARN_CFLAGS) $(HARDEN_CFLAGS)
AM_LDFLAGS = $(HARDEN_LDFLAGS)
ARFLAGS = cr

# Everything but main(), so that the tests link the very code that ships.
noinst_LIBRARIES = liblocalvol.a
liblocalvol_a_SOURCES =
nodist_liblocalvol_a_SOURCES =
LDADD = liblocalvol.a $(DEPS_LIBS)

bin_PROGRAMS =
check_PROGRAMS =
EXTRA_DIST = CHANGELOG.md LICENSE README.md docs .clang-format .clang-tidy
CLEANFILES =

include common/Makemodule.am
include discovery/Makemodule.am
include cleaner/Makemodule.am
include crypt/Makemodule.am
include pool/Makemodule.am
include agent/cli/Makemodule.am
include agent/config/Makemodule.am
include agent/controller/Makemodule.am
include agent/daemon/Makemodule.am
include agent/kube/Makemodule.am
include agent/manifests/Makemodule.am
include agent/model/Makemodule.am
include agent/node/Makemodule.am
include agent/objects/Makemodule.am
include agent/patch/Makemodule.am
include agent/plan/Makemodule.am
include agent/report/Makemodule.am
include csi/Makemodule.am
include systemd/Makemodule.am
include packaging/Makemodule.am
include packaging/image/Makemodule.am
include packaging/monitoring/Makemodule.am
include tests/fuzz/Makemodule.am
include tests/Makemodule.am
include tests/sim/Makemodule.am
