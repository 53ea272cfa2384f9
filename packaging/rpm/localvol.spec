%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
%{!?_udevrulesdir: %global _udevrulesdir /usr/lib/udev/rules.d}
%global units localvol.service localvol-controller.service localvol-csi.service

Name:           localvol
Version:        0.1.0
Release:        1%{?dist}
Summary:        Node agent that offers local disks to Kubernetes
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cryptsetup-devel >= 2.4
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(blkid)
BuildRequires:  pkgconfig(check)
BuildRequires:  pkgconfig(fdisk)
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libcurl) >= 7.80
BuildRequires:  pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libnghttp2)
BuildRequires:  pkgconfig(libprotobuf-c)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libudev)
BuildRequires:  pkgconfig(mount)
BuildRequires:  pkgconfig(yaml-0.1)
BuildRequires:  protobuf-c-compiler
BuildRequires:  systemd-rpm-macros
Recommends:     cryptsetup-libs
Recommends:     device-mapper-persistent-data
Recommends:     lvm2
Recommends:     smartmontools

%description
localvol turns a node's disks and mount points into local PersistentVolumes,
wipes them when they are released, and offers them again.

The service is neither enabled nor started on installation, and the shipped
configuration selects no storage.

%prep
%setup -q

%build
# Debian gives libcurl's symbols a version that Fedora's lack. Linked against the bare names, the program takes either.
mkdir unversioned
nm --dynamic --defined-only "$(pkg-config --variable=libdir libcurl)/libcurl.so" |
    sed -n 's/.* T \(curl_[a-z0-9_]*\).*/void \1(void) {}/p' >unversioned/curl.c
gcc -shared -fPIC -Wl,-soname,libcurl.so.4 -o unversioned/libcurl.so unversioned/curl.c
%configure --docdir=%{_docdir}/%{name} LDFLAGS="$LDFLAGS -L$PWD/unversioned"
%make_build

%install
%make_install systemdunitdir=%{_unitdir} udevrulesdir=%{_udevrulesdir}
install -D -m 644 systemd/discovery.yaml %{buildroot}%{_sysconfdir}/localvol/discovery.yaml
install -D -m 644 systemd/localvol.default %{buildroot}%{_sysconfdir}/default/localvol
cp -r README.md docs %{buildroot}%{_docdir}/%{name}

%check
%make_build check

# The scriptlets use none of systemd's macros, which are absent where the package is built on Debian. They apply no
# preset either, since the agent has no credentials yet.
%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" -eq 0 ] && command -v systemctl >/dev/null; then
    systemctl --no-reload disable %{units} || :
    if [ -d /run/systemd/system ]; then
        systemctl stop %{units} || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart %{units} || :
    fi
fi

%files
# The state directory is left out on purpose: the ledger must outlive the package.
%license LICENSE
%doc %{_docdir}/%{name}
%{_bindir}/localvol
%{_bindir}/kubectl-localvol
%{_bindir}/kubectl_complete-localvol
%{_datadir}/localvol
%{_unitdir}/localvol.service
%{_unitdir}/localvol-controller.service
%{_unitdir}/localvol-csi.service
%{_udevrulesdir}/63-withhold-localvol.rules
%{_datadir}/bash-completion/completions/localvol
%{_mandir}/man5/localvol-discovery.yaml.5*
%{_mandir}/man8/localvol.8*
%dir %{_sysconfdir}/localvol
%config(noreplace) %{_sysconfdir}/localvol/discovery.yaml
%config(noreplace) %{_sysconfdir}/default/localvol

%changelog
* Fri Dec 25 2026 The localvol project - 0.1.0-1
- First release.
