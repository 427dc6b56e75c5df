# `make rpm` builds this in place, in a copy of the tree, and defines slotgpu_version.
# debian/control lists what the build needs.
Name:           slotgpu
Version:        %{slotgpu_version}
Release:        1%{?dist}
Summary:        Confine and account the GPUs of batch jobs
License:        LicenseRef-Unspecified
Packager:       The slotgpu developers <developers@slotgpu.invalid>
Source1:        lifecycle.sh
Recommends:     logrotate
Requires(post): coreutils grep
Requires(preun): coreutils grep
Requires(postun): coreutils grep

%global debug_package %{nil}
%global _build_id_links none
%global __provides_exclude ^libslotgpu

# A distribution's flags may fortify the library, which then fails in a container with musl.
%undefine _auto_set_build_flags

%description
slotgpu shows each HTCondor or Slurm job only the GPUs of its slot, holds it
to its part of a shared card, and records what it used. It is a library that
the scheduler preloads into jobs, and one command.

%build
%make_build VERSION=%{version}

%install
%make_install VERSION=%{version} prefix=/usr PACKAGED=yes
mkdir %{buildroot}/etc/slotgpu
cd %{buildroot}/usr
strip --strip-unneeded bin/slotgpu lib/slotgpu/slotgpu-main lib/slotgpu/packaged/*slotgpu*

%post
set -e
%include %{SOURCE1}
place /usr/lib/slotgpu/packaged /usr/lib/slotgpu
if command -v systemctl >/dev/null; then
    systemd-tmpfiles --create slotgpu.conf || true
    [ "$1" != 1 ] || systemctl --quiet --no-reload enable slotgpu-collect.timer || true
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    [ "$1" != 1 ] || systemctl start slotgpu-collect.timer || true
    # This starts the units that the new timer wants.
    [ "$1" = 1 ] || systemctl try-restart slotgpu-collect.timer || true
fi

%preun
set -e
%include %{SOURCE1}
if [ "$1" = 0 ]; then
    withdraw /usr/lib/slotgpu
    [ ! -d /run/systemd/system ] ||
        systemctl stop slotgpu-collect.timer slotgpu-metrics.timer slotgpu-shutdown.service || true
    systemctl --no-reload disable slotgpu-collect.timer slotgpu-metrics.timer 2>/dev/null || true
fi

%postun
set -e
%include %{SOURCE1}
[ "$1" != 0 ] || sweep /usr/lib/slotgpu

%files
%dir /etc/slotgpu
%config(noreplace) /etc/logrotate.d/slotgpu
/usr/bin/slotgpu
/usr/lib/slotgpu
/usr/lib/systemd/system/*
/usr/lib/tmpfiles.d/*
/usr/share/bash-completion/completions/*
/usr/share/slotgpu
%doc /usr/share/doc/slotgpu
%doc /usr/share/man/*/*
