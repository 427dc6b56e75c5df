# shellcheck shell=bash
# What builds and checks the packages.

for_tests+=(packaging old_libelf)

debian_packaging() { packages bash-completion debhelper git groff-base lintian rpm; }

# For `make portable`: Debian's needs glibc 2.33, and later releases need zstd too.
stack_old_libelf() { conda --no-deps elfutils=0.186; }
