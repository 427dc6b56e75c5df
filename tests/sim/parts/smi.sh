# shellcheck shell=bash
# AMD's management tools and their libraries. They run on the C and C++ libraries of the part hip7.

for_tests+=(smi)

# The name of libamd_smi's package changes with most releases.
stack_smi() {
    debs "sid main" "experimental main" -- -t experimental download amd-smi '^libamd-smi[0-9]+$' libamd-smi-dev \
        rocm-smi librocm-smi64-7 librocm-smi-dev libe-smi64-1 libmnl0 libnl-3-200 libnl-genl-3-200
}
