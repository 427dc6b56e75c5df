"""The memory cap holds for every allocator, and the record's peak is the truth."""
import pytest
from allocators import CUDA, FILL_TWICE, HIP, OPENCL
from history import ask, started
from marks import EXHAUSTIVE, if_exhaustive, on, on_each_vendor, timed
from simnode import GIB, MIB, POCL, PYTHON, STANDIN_OPENCL, TESTS, python

CAPPED = "0 --memory 4G"
BLOCK = 256 * MIB
ROCM_CONTEXT_MIB = 146


def program(source, hip=5):
    command = python("from allocators import *; from gpuapi import *\n" + python(source)[-1])
    return [TESTS / "sim/with-hip7", *command] if hip == 7 else command


def fill_twice(name, size=BLOCK, hip=5):
    return program(FILL_TWICE.format(name=name, size=size, most=2 * 4 * GIB // size), hip)


def check_peak(node):
    truth, record = node.truth()["peak_mib"], node.record()
    overhead_mib = ROCM_CONTEXT_MIB if node.gpus[0]["vendor"] == "amd" else 8
    assert 3600 < truth <= 4096
    assert 0.98 * truth <= record["gpus"][0]["peak_memory_bytes"] / MIB <= 1.02 * truth + overhead_mib
    assert (record["gpus"][0]["memory_limit_bytes"], record["gpus"][0]["share"]) == (4 * GIB, 0.25)
    assert record["refused_allocations"] >= 2


@pytest.mark.parametrize("name", CUDA)
def test_no_cuda_allocator_passes_the_cap(nvidia, name):
    result = nvidia.job(CAPPED, *fill_twice(name))
    assert result.json == [15, 15]
    assert len(result.messages) == 1 and "capped at 4096 MiB" in result.messages[0]
    check_peak(nvidia)


# HIP 5.2 has no working pools or virtual memory.
@pytest.mark.parametrize("hip, name", [(hip, name) for hip in (5, 6, 7) for name in HIP[:3 if hip == 5 else None]])
def test_no_hip_allocator_passes_the_cap(make_node, hip, name):
    node = make_node(amd=1, hip=hip)
    result = node.job(CAPPED, *fill_twice(name, hip=hip))
    assert result.json[0] == result.json[1] in (15, 16)
    assert "capped at 4096 MiB" in result.messages[0]
    if name != "HipManaged":  # here that is the host's memory
        check_peak(node)


@pytest.mark.parametrize("getter", ["cuMemGetDefaultMemPool", "cuMemGetMemPool", "cuMemPoolCreate"])
@pytest.mark.parametrize("location", [0, 1])
def test_no_managed_pool_passes_the_cap(nvidia, getter, location):
    source = FILL_TWICE.replace("{name}()", f"CudaManagedPool('{getter}', {location})")
    assert nvidia.job(CAPPED, *program(source.format(size=BLOCK, most=32))).json == [15, 15]


@pytest.mark.parametrize("numa_node, codes", [(1, [0, 2]), (0, [0, 0])], ids=["the card's", "the CPU's"])
@pytest.mark.parametrize("call", ["api.cuMemCreate, size, place, c_uint64(0)",
                                  "api.cuMemAllocFromPoolAsync, size, out(api.cuMemPoolCreate, place), None"])
def test_host_memory_counts_if_its_numa_node_is_the_card(nvidia, call, numa_node, codes):
    assert nvidia.job("0 --memory 256M", *program(f"""
        api, size, place = Cuda().api, c_size_t(128 * MIB), (c_int * 32)(1, 0, 3, {numa_node})
        show([attempt({call})[0] for _ in range(2)])
    """), env={"RIG_CARD_NUMA_NODE": 1}).json == codes


@on("hip6")
def test_pinned_memory_beside_a_separate_card_is_not_charged(node, stack):
    assert node.job("0 --memory 256M", *program("show(HipPinned().take(300 * MIB)[0])")).json == 0


@pytest.mark.parametrize("name, size", [("Cuda", 700_000), ("Cuda", MIB + 1), ("Hip", 700_000)])
def test_small_blocks_are_charged_by_the_chunks_that_they_fill(make_node, name, size):
    node = make_node(amd=1, hip=6) if name == "Hip" else make_node(nvidia=1)
    node.job(CAPPED, *fill_twice(name, size))
    check_peak(node)


@pytest.mark.needs("opencl")
@pytest.mark.parametrize("name", OPENCL)
def test_no_opencl_allocator_passes_the_cap(host, name):
    result = host.job("opencl:pocl:0 --memory 256M", *fill_twice(name, 32 * MIB), env=POCL)
    assert result.json == [8, 8] and "capped at 256 MiB" in result.messages[0]
    assert host.record()["gpus"][0]["peak_memory_bytes"] == 256 * MIB


@pytest.mark.needs("hip7", "opencl")
def test_amds_opencl_is_charged_once_through_rocr(amd):
    result = amd.job(CAPPED, *program("""
        cl = ClBuffer()
        cl.fill(256 * MIB, most=20)
        show([cl.api.numbers(cl.api.clGetDeviceInfo, cl.device, question)[0] for question in (0x101F, 0x1010)],
             cl.api.numbers(cl.api.clGetDeviceInfo, cl.device, 0x4039)[0] < 256 * 1024)
    """, hip=7))
    assert result.json == [[4 * GIB] * 2, True]
    assert 3600 < amd.truth()["peak_mib"] <= 4096


def test_a_refusal_has_the_vendors_code_and_one_line_with_the_figures(node, stack):
    result = node.job(CAPPED, stack.client, "alloc", "3000", "2000", "5000", "500", status=1)
    assert result.lines == ["ok", "2", "2", "ok"]
    message, = result.messages
    assert message.startswith(
        f"a request for 2000 MiB did not fit: this job is capped at 4096 MiB on the node's GPU 0 ({node.pci(0)[0]}) "
        "and holds 3")


@pytest.mark.parametrize("cap, last, where", [("4G", 5000, "under the cap"), ("15G", 9000, "in what was free")])
def test_the_record_keeps_the_last_refusal(nvidia, cap, last, where):
    started(nvidia.start_job("1 --job fits", "cu-client", "alloc", "6000", "--hold", "60"))
    nvidia.job(f"3,1 --memory {cap} --job a", "cu-client", "alloc", "--device", "1", "3000", "15000", "500", last,
               status=1)
    record = nvidia.record("a")
    time, text = record["last_refusal"].split(": ")
    assert text == f"{last} MiB did not fit {where} on {nvidia.pci(1)[0]}, where the job held 3540 MiB"
    assert record["start"] <= time <= record["end"] and nvidia.record("fits")["last_refusal"] is None
    assert text in nvidia.tool("usage", "--csv").out and text in nvidia.tool("doctor", "--job", "a", status=None).out


def test_without_a_cap_the_peak_and_the_refusals_are_recorded(node, stack):
    result = node.job("0", stack.client, "alloc", "9000", "9000", status=1)
    record = node.record()
    assert (result.messages, record["gpus"][0]["memory_limit_bytes"]) == ([], None)
    assert record["refused_allocations"] >= 1
    assert 0 <= record["gpus"][0]["peak_memory_bytes"] / MIB - node.truth()["peak_mib"] <= ROCM_CONTEXT_MIB


def test_each_gpu_has_its_own_cap(nvidia):
    assert nvidia.job("3,1 --memory 1G", *program("""
        cuda, counts = Cuda(), []
        for device in (0, 1, 0):
            cuda_context(cuda.api, device)
            counts.append(len(cuda.fill(256 * MIB)))
        show(counts)
    """)).json == [3, 3, 0]


@on_each_vendor
def test_processes_share_the_cap_and_a_killed_one_gives_its_part_back(node, stack):
    result = node.job(CAPPED, "bash", "-c", f"""
        coproc {{ exec {stack.client} alloc 3000 --hold 60; }}; read <&${{COPROC[0]}}
        {stack.client} alloc 3000; kill -9 $COPROC_PID; wait; {stack.client} alloc 3000""")
    assert result.lines == ["2", "ok"]


def test_a_killed_process_is_in_no_later_peak(nvidia):
    nvidia.job("0", *program("""
        import subprocess
        cuda = Cuda()
        other = subprocess.Popen("exec cu-client alloc 3000 --hold 60", shell=True, stdout=subprocess.PIPE)
        other.stdout.readline()
        other.kill()
        other.wait()
        cuda.take(4000 * MIB)
    """))
    assert nvidia.record()["gpus"][0]["peak_memory_bytes"] / MIB == pytest.approx(4040, abs=1)


@pytest.mark.needs("opencl")
def test_two_apis_share_one_cap(nvidia):
    assert nvidia.job(CAPPED, *program("""
        Cuda().take(3000 * MIB)
        show(len(ClBuffer().fill(256 * MIB)))
    """), env=STANDIN_OPENCL).json == 4


@on("hip6", "driver", *if_exhaustive("cudart"))
def test_processes_that_race_and_are_killed_neither_overshoot_nor_leak(node, stack):
    fresh, kills = node.job(CAPPED, stack.client, "meminfo").figures, 40 if EXHAUSTIVE else 8
    assert node.job(CAPPED, PYTHON, TESTS / "harness/race.py", stack.client, kills).figures == fresh
    assert 3000 < node.truth()["peak_mib"] <= 4096
    assert node.records()[-1]["refused_allocations"] > 0


@pytest.mark.parametrize("ending, plain, lasting", [
    ("cuDevicePrimaryCtxReset_v2(0)", 0, 500), ("cuDevicePrimaryCtxRelease_v2(0)", 0, 500),
    ("cuCtxDestroy_v2(own)", 1000, 500)])
def test_memory_comes_back_with_its_context(nvidia, ending, plain, lasting):
    before, after = nvidia.job(CAPPED, *program(f"""
        cuda = CudaVirtual()
        before = cuda.free_mib()
        Cuda.take(cuda, 1000 * MIB), cuda.take(500 * MIB)
        if "own" in "{ending}":
            own = out(cuda.api.cuCtxCreate_v2, 0, 0)
            Cuda.take(cuda, 2000 * MIB)
        ok(cuda.api.{ending})
        cuda_context(cuda.api)
        show(before, cuda.free_mib())
    """)).json
    assert before - after == plain + lasting


@timed
def test_a_context_keeps_its_charge_and_its_meter_until_its_last_reference_goes(nvidia):
    assert nvidia.job(CAPPED, *program("""
        cuda = Cuda()
        api, start = cuda.api, cuda.free_mib()
        own, codes = out(api.cuCtxCreate_v2, 0, 0), []
        for _ in range(2):
            codes.append(cuda.take(3000 * MIB)[0])
            ok(api.cuCtxDetach(out(api.cuCtxAttach, 0)))
        kernel = cuda_kernel(api)
        for _ in range(40):
            ok(cuda_launch(api, kernel, 20000) or api.cuCtxSynchronize())
        ok(api.cuCtxDetach(own))
        show(codes, start - cuda.free_mib())
    """)).json == [[0, 2], 0]
    assert nvidia.record()["gpus"][0]["gpu_seconds"] == pytest.approx(nvidia.truth()["busy_s"], rel=0.2)


@pytest.mark.parametrize("retains", [False, True])
def test_the_primary_context_goes_with_the_last_green_one(nvidia, retains):
    job = nvidia.start_job(CAPPED, *program(f"""
        import sys
        api = cuda()
        greens = [cuda_green_context(api) for _ in range(2)]
        ok(api.cuCtxSetCurrent(cuda_context(api) if {retains} else out(api.cuCtxFromGreenCtx, greens[0])))
        out(api.cuMemAlloc_v2, c_size_t(1000 * MIB))
        ok(cuda_launch(api, cuda_kernel(api), 20000) or api.cuCtxSynchronize() or api.cuCtxSetCurrent(None))
        ok({retains} and api.cuDevicePrimaryCtxRelease_v2(0))
        for _ in sys.stdin:
            show(api.cuGreenCtxDestroy(greens.pop()))
    """))
    for least, most in ((1000, 1100), (0, 0)):
        assert ask(job, "destroy") == 0
        assert least <= nvidia.record()["gpus"][0]["memory_bytes"] / MIB <= most


@pytest.mark.parametrize("maker", ["cuGLCtxCreate", "cuGLCtxCreate_v2", "cuVDPAUCtxCreate", "cuVDPAUCtxCreate_v2"])
def test_a_context_for_graphics_is_guarded_and_charged(nvidia, maker):
    """There is no display here, so only the refusal can be seen."""
    nvidia.policy("context_memory = 600M")
    result = nvidia.job("0 --memory 500M", *program(f"""
        show(cuda().{maker}(byref(c_void_p()), 0, 0, 0, None))
        cuda().{maker}(byref(c_void_p()), 0, 1, 0, None)
    """))
    assert result.json == 2 and "600 MiB" in result.messages[0] and result.messages[1].startswith(f"{maker[:9]}")


@on("hip6")
def test_memory_comes_back_at_a_hip_reset(node, stack):
    assert node.job(CAPPED, *program("""
        hip = Hip()
        ok(hip.take(3000 * MIB)[0] or HipManaged().take(500 * MIB)[0])
        before = hip.free_mib()
        ok(hip.api.hipDeviceReset())
        show(hip.free_mib() - before)
    """)).json == 3500


def test_a_context_that_does_not_fit_is_refused(nvidia):
    nvidia.policy("context_memory = 600M")
    assert nvidia.job(CAPPED, "cu-client", "meminfo").lines == ["free 3496 total 4096"]
    result = nvidia.job("0 --memory 500M", "cu-client", "meminfo", status=1)
    assert result.lines == ["error 2"] and "a request for 600 MiB" in result.messages[0]


@on("hip6", "hip7")
def test_a_hip_process_with_no_room_for_its_context_gets_no_memory_but_may_launch(node, stack):
    node.policy("context_memory = 600M")
    result = node.job("0 --memory 500M", stack.client, "alloc", "1", status=1)
    assert result.lines == ["2"] and "a request for 600 MiB" in result.messages[0]
    assert node.job("0 --memory 500M", stack.client, "burn", "--seconds", "0.05").figures["kernels"] > 0


def test_virtual_memory_lasts_until_its_last_handle_and_mapping(nvidia):
    assert nvidia.job(CAPPED, *program("""
        cuda, size, flags, held = Cuda(), c_size_t(100 * MIB), c_uint64(0), []
        api, start = cuda.api, cuda.free_mib()
        base = out(api.cuMemAddressReserve, c_size_t(200 * MIB), c_size_t(0), None, flags)
        for offset in (0, size.value):
            handle = out(api.cuMemCreate, size, ON_DEVICE_0, flags)
            ok(api.cuMemMap(c_void_p(base.value + offset), size, c_size_t(0), handle, flags))
            ok(api.cuMemRelease(handle))
        again = out(api.cuMemRetainAllocationHandle, base)
        for step in (lambda: 0, lambda: api.cuMemUnmap(base, c_size_t(200 * MIB)), lambda: api.cuMemRelease(again)):
            ok(step())
            held.append(start - cuda.free_mib())
        show(held)
    """)).json == [200, 100, 0]


def test_a_pool_near_the_cap_reuses_its_memory_and_yields_it_to_others(nvidia):
    assert nvidia.job(CAPPED, *program("""
        pool = CudaPool()
        ok(pool.api.cuMemPoolSetAttribute(pool.pool, 4, byref(c_uint64(1 << 60))))  # it never releases by itself
        streams, codes = [pool.stream, pool.stream, out(pool.api.cuStreamCreate, 1)], []
        for pool.stream in streams * 2:
            code, block = pool.take(3000 * MIB)
            codes.append(code or pool.api.cuMemFreeAsync(block, pool.stream))
        show(codes, Cuda.take(pool, 3000 * MIB)[0])
    """)).json == [[0] * 6, 0]
    assert nvidia.truth()["peak_mib"] <= 4096


def test_a_destroyed_pool_is_charged_until_its_last_block_is_freed(nvidia):
    assert nvidia.job(CAPPED, *program("""
        pool = CudaPool()
        start, block = pool.free_mib(), pool.take(1024 * MIB)[1]
        ok(pool.api.cuMemPoolDestroy(pool.pool))
        held = start - pool.free_mib()
        pool.give(block)
        show(held, start - pool.free_mib())
    """)).json == [1024, 0]


def test_unknown_and_wrong_frees_are_passed_on_and_change_nothing(nvidia):
    source = program("""
        cuda = Cuda()
        block, before = cuda.take(100 * MIB)[1], cuda.free_mib()
        codes = [cuda.api.cuMemFree_v2(c_uint64(address)) for address in (0, 4096, block.value + 512)]
        show(codes, cuda.api.cuMemRelease(c_uint64(0)), cuda.take(1 << 63)[0], before - cuda.free_mib())
    """)
    assert nvidia.job(CAPPED, *source).json == nvidia.run(*source).json


@on("hip6")
def test_imported_memory_is_not_charged_twice(node, stack):
    assert node.job(CAPPED, *program("""
        hip, size, flags, descriptor = Hip(), c_size_t(1000 * MIB), c_uint64(0), c_int()
        api = hip.api
        handle = out(api.hipMemCreate, size, (c_int * 32)(1, 1, 1, 0), flags)
        before = hip.free_mib()
        ok(api.hipMemExportToShareableHandle(byref(descriptor), handle, 1, flags))
        imported = out(api.hipMemImportFromShareableHandle, byref(descriptor), 1)
        address = out(api.hipMemAddressReserve, size, c_size_t(0), None, flags)
        ok(api.hipMemMap(address, size, c_size_t(0), imported, flags))
        held = before - hip.free_mib()
        ok(api.hipMemUnmap(address, size) or api.hipMemRelease(imported))
        show(held, before - hip.free_mib())
    """)).json == [0, 0]


@pytest.mark.parametrize("name", ["CudaAsync", "CudaPool", "CudaGraph", "CudaArray"])
def test_after_a_reset_the_charge_is_still_the_truth(nvidia, name):
    job = nvidia.start_job(CAPPED, *program(f"""
        cuda = {name}()
        ok(cuda.take(1024 * MIB)[0] or cuda.api.cuCtxSynchronize() or cuda.api.cuDevicePrimaryCtxReset_v2(0))
        show(4096 - Cuda().free_mib())
        input()
    """))
    assert int(job.stdout.readline()) == pytest.approx(nvidia.truth()["mem_mib"], abs=10)


@pytest.mark.needs("opencl")
def test_a_forked_child_holds_nothing_of_its_parents(host):
    assert host.job("opencl:pocl:0 --memory 256M", *program("""
        import os
        cl = ClBuffer()
        blocks = cl.fill(64 * MIB)
        if os.fork() == 0:
            cl.give(blocks[0])
            os._exit(0)
        os.wait()
        show(len(blocks), cl.take(64 * MIB)[0])
    """), env=POCL).json == [4, -4]
