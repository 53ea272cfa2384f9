%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
%{!?_udevrulesdir: %global _udevrulesdir /usr/lib/udev/rules.d}

Name:           localvol
Version:        0.1.0
Release:        1%{?dist}
Summary:        Node agent that offers local disks to Kubernetes
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(blkid)
BuildRequires:  pkgconfig(check)
BuildRequires:  pkgconfig(fdisk)
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libcurl) >= 7.80
BuildRequires:  pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libudev)
BuildRequires:  pkgconfig(mount)
BuildRequires:  pkgconfig(yaml-0.1)
BuildRequires:  systemd-rpm-macros
Recommends:     lvm2

%description
localvol turns a node's disks and mount points into local PersistentVolumes,
wipes them when they are released, and offers them again.

The service is neither enabled nor started on installation, and the shipped
configuration selects no storage.

%prep
%setup -q

%build
%configure --docdir=%{_docdir}/%{name}
%make_build

%install
%make_install systemdunitdir=%{_unitdir} udevrulesdir=%{_udevrulesdir}
install -D -m 644 systemd/discovery.yaml %{buildroot}%{_sysconfdir}/localvol/discovery.yaml
install -D -m 644 systemd/localvol.default %{buildroot}%{_sysconfdir}/default/localvol
cp -r README.md docs %{buildroot}%{_docdir}/%{name}

%check
%make_build check

# The macros are absent where the package is built on a system that is not based on RPM.
%post
%{?systemd_post:%systemd_post localvol.service localvol-controller.service}

%preun
%{?systemd_preun:%systemd_preun localvol.service localvol-controller.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart localvol.service localvol-controller.service}

# The state directory is left out on purpose: the ledger must outlive the package.
%files
%license LICENSE
%doc %{_docdir}/%{name}
%{_bindir}/localvol
%{_unitdir}/localvol.service
%{_unitdir}/localvol-controller.service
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
