"""What happens when a program names a GPU that it does not have."""
import signal

import newer
import pytest
from marks import on, on_each_vendor
from simnode import CUDART, python

guarded = on("hip5", "hip6", "hip7", "cudart", "driver")
RANGE = "this job has 2 GPUs, numbered 0 to 1"


@guarded
def test_a_bad_index_gets_the_vendors_code_and_one_line(node, stack):
    result = node.job("3,1", stack.client, "set", "3", status=1)
    call = {"hip-client": "hipSetDevice", "cuda-client": "cudaSetDevice", "cu-client": "cuDeviceGet"}[stack.client]
    assert result.lines == ["101"]
    assert result.messages == [f"{call}(3): {RANGE}; pick one of those or request more GPUs"]
    record = node.record()
    assert (record["guarded_calls"], record["first_message"]) == (1, result.messages[0])


@guarded
def test_fold_maps_a_hard_coded_gpu_into_the_slot(node, stack):
    result = node.job("2,1 --guard fold", stack.client, "burn", "--device", "3", "--seconds", "0.05")
    assert "using GPU 1 instead" in result.messages[0]
    assert [node.truth(number=number)["kernels"] > 0 for number in range(4)] == [False, True, False, False]


@guarded
def test_abort_ends_the_program_at_the_call(node, stack):
    result = node.job("3,1 --guard abort", stack.client, "set", "3", status=128 + signal.SIGABRT)
    assert result.out == "" and RANGE in result.messages[0]


def test_fold_never_makes_an_enumeration_endless(nvidia):
    assert nvidia.job("3,1 --guard fold", *python("""
        from gpuapi import *
        library = cuda()
        show([library.cuDeviceGet(byref(c_int()), i) for i in range(4)])
    """)).json == [0, 0, 101, 101]


@pytest.mark.needs("cudart")
@pytest.mark.parametrize("version", CUDART)
def test_the_shared_runtime_is_guarded_and_each_call_is_named_once(nvidia, version):
    program = python(f"""
        from gpuapi import *
        runtime = ctypes.CDLL("{CUDART[version]}")
        codes = [runtime.cudaSetDevice(3), runtime.cudaSetDevice(5),
                 runtime.cudaDeviceGetAttribute(byref(c_int()), 1, 3)]
        show(codes, out(runtime.cudaGetDevice, kind=c_int).value)
    """)
    result = nvidia.job("3,1", *program)
    assert result.json == [[101, 101, 101], 0]
    assert [line.split(":")[0] for line in result.messages] == ["cudaSetDevice(3)", "cudaDeviceGetAttribute(3)"]
    assert nvidia.record()["guarded_calls"] == 3
    assert nvidia.job("3,1 --guard fold", *program).json == [[0, 0, 0], 1]


def test_an_ordinal_inside_a_struct_is_caught(nvidia):
    result = nvidia.job("3,1", *python("""
        from gpuapi import *
        show(cuda().cuMemCreate(byref(c_uint64()), c_size_t(2 << 20), (c_int * 8)(1, 0, 1, 6), c_uint64(0)))
    """))
    assert result.json == 101
    assert result.messages[0].startswith(f"cuMemCreate(6): {RANGE}")


def test_nvml_is_guarded_and_never_folded(nvidia):
    result = nvidia.job("3,1 --guard fold", *python("""
        from gpuapi import *
        show(nvml().nvmlDeviceGetHandleByIndex_v2(2, byref(c_void_p())))
    """))
    assert result.json == 2
    assert result.messages[0].startswith(f"nvmlDeviceGetHandleByIndex_v2(2): {RANGE}")


@on_each_vendor
def test_a_list_entry_outside_the_slot_is_explained(node, stack):
    result = node.job("3,1", "env", "CUDA_VISIBLE_DEVICES=0,3", stack.client, "list")
    assert result.listed == node.pci(3)
    assert len(result.messages) == 1
    assert result.messages[0].startswith(f"CUDA_VISIBLE_DEVICES=0,3: {RANGE}, and '3' is not among them")
    assert node.record()["guarded_calls"] == 1


def test_fold_maps_a_list_entry_into_the_slot(node, stack):
    result = node.job("3,1 --guard fold", "env", "CUDA_VISIBLE_DEVICES=3", stack.client, "list")
    assert result.listed == node.pci(1)


def test_a_job_that_narrowed_its_own_view_is_told_so(amd):
    result = amd.job("3,1", "env", "HIP_VISIBLE_DEVICES=1", "hip-client", "set", "1", status=1)
    assert "sees 1 of this job's 2 GPUs" in result.messages[0]


def test_a_message_to_a_closed_pipe_does_not_kill_the_program(nvidia):
    assert nvidia.job("3", *python("""
        import os, signal
        from gpuapi import *
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, 2)
        show(cuda().cuDeviceGet(byref(c_int()), 5))
    """)).json == 101


# A runtime reads its variable more than once.
MANY_VALUES = """
    import os
    from gpuapi import *
    read = ctypes.CDLL("{library}").read_variable
    for i in range(600):
        os.environ["CUDA_VISIBLE_DEVICES"] = "{prefix}" + str(10 + i)
        read(b"CUDA_VISIBLE_DEVICES"), read(b"CUDA_VISIBLE_DEVICES")
"""


@pytest.mark.parametrize("prefix", ["", "9," * 100], ids=["short", "long"])
def test_each_of_many_bad_lists_counts_once(nvidia, prefix):
    nvidia.job("3", *python(MANY_VALUES.format(library=newer.built() / "libcuda.so.1", prefix=prefix)))
    assert nvidia.record()["guarded_calls"] == 600


def test_abort_works_after_many_messages(nvidia):
    result = nvidia.job("3 --guard abort --trace", *python(f"""
        import os
        from gpuapi import *
        library = ctypes.CDLL("{newer.built()}/libcuda.so.1")
        for i in range(600):
            library.open_file(b"/dev/nvidia%d" % (1000 + i))
        os.environ["CUDA_VISIBLE_DEVICES"] = "7"
        library.read_variable(b"CUDA_VISIBLE_DEVICES")
    """), status=128 + signal.SIGABRT)
    assert result.err.count("open /dev/nvidia1") == 600
    assert result.messages[-1].startswith("CUDA_VISIBLE_DEVICES=7")
