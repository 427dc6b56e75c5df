# shellcheck shell=bash disable=SC2154 # setup sets $dir
# The vendors' own readers of embedded GPU code, which `slotgpu inspect` is checked against.

for_tests+=(cuobjdump bundler)

stack_cuobjdump() { wheels "$dir" nvidia-cuda-cuobjdump==13.5.76; }

# The first bundler in Debian 12 that compresses.
debian_bundler() { packages clang-tools-19; }

# For `make portable`: Debian's needs glibc 2.33. The tarball takes its OpenSSL and bzip2 too.
for_tests+=(old_libzip)
stack_old_libzip() { conda libzip=1.10.1; }
