# shellcheck shell=bash disable=SC2154 # setup sets $dir
# The vendors' libraries and compilers.

for_tests+=(opencl hip5 hip6 hip7 cuda cudart nvml)

debian_opencl() { packages ocl-icd-opencl-dev pocl-opencl-icd; }

debian_hip5() {
    packages clang-15 clang-tools-15 g++ libamdhip64-dev lld-15 rocm-device-libs rocminfo
}

stack_hip6() { conda hip-runtime-amd=6.3.3; }
stack_cuda() { conda cuda-compat=13.2.0 cuda-compat-impl=595.45.04; }

# It brings its own glibc; `with-hip7` runs a program on that. AMD's OpenCL comes with it.
stack_hip7() {
    local newest=("sid main" "experimental main" -- -t experimental)
    debs "${newest[@]}" install --download-only --no-install-recommends libamdhip64-7 rocm-opencl-icd
    debs "${newest[@]}" download libamdhip64-dev libhsa-runtime-dev
}

# Installing these would pull in a kernel module.
stack_nvml() {
    debs "bookworm non-free" -- download libnvidia-ml1 nvidia-smi
    mkdir "$dir"/{bin,lib}
    find "$dir/usr" -type f -name nvidia-smi -perm -u+x -exec cp {} "$dir/bin" \;
    find "$dir/usr" -name 'libnvidia-ml.so.*' -exec cp -P {} "$dir/lib" \;
    [[ -x $dir/bin/nvidia-smi && -e $dir/lib/libnvidia-ml.so.1 ]] || fail "unexpected package layout"
}

# nvcc and the headers of CUDA 13, and the runtimes of 11, 12 and 13.
stack_cudart() {
    packages g++
    wheels "$dir/11" nvidia-cuda-runtime-cu11==11.8.89
    wheels "$dir/12" nvidia-cuda-runtime-cu12==12.9.79
    wheels "$dir/13" nvidia-cuda-runtime==13.0.96 nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 \
        nvidia-nvvm==13.0.88 nvidia-cuda-cccl==13.0.85 nvidia-nvml-dev==13.0.87
}
