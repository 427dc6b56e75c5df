# shellcheck shell=bash disable=SC2034 # for the scripts that source this
# What the three packages share: their description, and an installed tree under $work/root.
set -euo pipefail
umask 022
export LC_ALL=C

maintainer='The slotgpu developers <developers@slotgpu.invalid>'
summary='confine and account the GPUs of batch jobs'
description='slotgpu shows each HTCondor or Slurm job only the GPUs of its slot, holds it
to its part of a shared card, and records what it used. It is a library that
the scheduler preloads into jobs, and one command.'

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$PACKAGES"

need() {
    command -v "$1" >/dev/null || { echo "slotgpu: this target needs $1, from the package $2" >&2; exit 1; }
}

strip_programs() {
    strip --strip-unneeded --remove-section=.comment "$@"
}

# notice PROJECT FILE: prints another project's licence.
notice() {
    printf '\n======== %s ========\n\n' "$1"
    cat "$2"
}

# The tree of a system package. lifecycle.sh says why some files move.
stage_system() {
    config/packaging/files install "$root" /usr /etc
    mkdir -p "$root/etc/slotgpu"
    mv "$root/usr/lib/slotgpu" "$work/packaged"
    mkdir "$root/usr/lib/slotgpu"
    mv "$work/packaged" "$root/usr/lib/slotgpu"
    mv "$root"/usr/lib/slotgpu/{packaged/slotgpu-main,}
    strip_programs "$root"/usr/bin/slotgpu "$root"/usr/lib/slotgpu/slotgpu-main "$root"/usr/lib/slotgpu/packaged/*slotgpu*
    gzip -9n "$root"/usr/share/man/*/*
    {
        cat config/packaging/copyright
        # Debian keeps the notices of the code that is compiled in.
        for package in uthash-dev $([[ $JANSSON == -l* ]] || echo libjansson-dev); do
            [[ ! -e /usr/share/doc/$package/copyright ]] || notice "$package" "/usr/share/doc/$package/copyright"
        done
    } >"$root/usr/share/doc/slotgpu/copyright"
}

# script <COMMANDS: prints a package's script, which may call the functions of lifecycle.sh.
script() {
    printf '#!/bin/sh\nset -e\n'
    sed 1d config/packaging/lifecycle.sh
    echo
    cat
}
