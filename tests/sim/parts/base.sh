# shellcheck shell=bash
# What builds, tests and lints the project, and what the simulated node itself needs.

for_tests+=(build test sim)

# The package's Build-Depends, but for debhelper, which only `make deb` needs.
debian_build() {
    local needed
    mapfile -t needed < <(sed -n '/^Build-Depends:/,/^[^ ]/s/^ \([a-z0-9+.-]*\),$/\1/p' \
        "$RIG/../../config/packaging/debian/control")
    packages gcc libc6-dev make "${needed[@]}"
}

debian_test() { packages binutils libcmocka-dev python3 python3-pytest python3-pytest-xdist; }
debian_lint() { packages clang clang-format clang-tidy flake8 shellcheck; }

debian_sim() {
    packages bubblewrap libdrm-dev linux-libc-dev util-linux
    bwrap --ro-bind / / --unshare-net true || fail "this machine does not allow new namespaces"
}
