"""Real PyTorch, JAX and CuPy over the simulated driver."""
import pytest
from frameworks import (COUNT, JAX_PREALLOCATION, TORCH_ALLOCATORS, TORCH_FILL, TORCH_NOTEBOOK, TORCH_OVERHEADS,
                        TORCH_UUIDS)
from history import ask
from holder import BYTES
from lending import answer
from simnode import CACHE, MIB, PROGRAMS, finish, python

pytestmark = pytest.mark.needs("frameworks")


def program(source):
    return python(source, CACHE / "frameworks/bin/python")


@pytest.mark.parametrize("setting, seen", [("A=1", [3, 1]), ("CUDA_VISIBLE_DEVICES=1,0", [1, 3]),
                                           ("CUDA_VISIBLE_DEVICES=0,1,2,3", [3, 1])])
def test_pytorch_sees_the_slot_in_order(nvidia, setting, seen):
    assert nvidia.job("3,1", "env", setting, *program(TORCH_UUIDS)).json == [nvidia.uuid(i)[4:] for i in seen]


@pytest.mark.parametrize("name", COUNT)
def test_each_framework_counts_the_slot(nvidia, name):
    assert nvidia.job("3,1", *program(COUNT[name])).json == 2


def test_pytorchs_kernels_are_timed_and_its_captures_survive(nvidia):
    nvidia.job("3,1", *program("""
        import time, torch
        a = torch.zeros(100, device="cuda:1")
        with torch.cuda.device(1):
            for _ in range(20):
                a += 1
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    a += 1
                    time.sleep(0.01)
                graph.replay()
            torch.cuda.synchronize()
    """), env={"RIG_KERNEL_US": 20000})
    assert nvidia.record()["gpus"][1]["gpu_seconds"] == pytest.approx(nvidia.truth(number=1)["busy_s"], rel=0.35)


@pytest.mark.parametrize("mode", TORCH_ALLOCATORS)
def test_pytorch_gets_a_catchable_error_at_the_cap(nvidia, mode):
    result = nvidia.job("0 --memory 4G", *program(TORCH_FILL), env={"PYTORCH_CUDA_ALLOC_CONF": mode})
    assert result.json == [4096, 15, True]
    assert "capped at 4096 MiB" in result.messages[0] and nvidia.truth()["peak_mib"] <= 4096


@pytest.mark.parametrize("name", TORCH_OVERHEADS)
def test_pytorchs_code_is_in_the_peak_and_under_the_cap(nvidia, name):
    nvidia.job("0 --memory 4G", *program(TORCH_OVERHEADS[name]), env={"NCCL_SOCKET_IFNAME": "lo"})
    truth = nvidia.truth()["peak_mib"]
    assert nvidia.record()["gpus"][0]["peak_memory_bytes"] / MIB == pytest.approx(truth, rel=0.03)
    assert 150 < truth <= 4096


def test_jax_preallocates_from_the_cap(nvidia):
    result = nvidia.job("0 --memory 4G --job jax", *program(JAX_PREALLOCATION))
    assert (result.json, result.messages) == (3072, [])
    assert "JAX's preallocation" in str(nvidia.tool("job", "jax", "--json").json["causes"])
    assert 3072 < nvidia.truth()["peak_mib"] < 3300


def test_three_pytorch_jobs_of_12_gib_take_a_card_of_16_in_turn(make_node):
    """Each has another allocator. The first two end while they are parked."""
    node, jobs = make_node(nvidia=1), {}
    node.policy("park_after = 1s")
    for name, mode in zip("abc", TORCH_ALLOCATORS):
        jobs[name] = node.start_job(f"0 --job {name}", *program(TORCH_NOTEBOOK.format(mib=12 << 10)), env={
            **BYTES, "RIG_JOB": name, "PYTORCH_CUDA_ALLOC_CONF": mode, "LD_PRELOAD": PROGRAMS / "lib/libsparse.so"})
        assert answer(jobs[name]) is True
    for name, job in [*jobs.items()] * 2:
        assert ask(job, "") is True
        assert [other for other in jobs if node.truth(other)["mem_mib"]] == [name]
    for job in jobs.values():
        finish(job)
    assert all(record["gpus"][0]["parked_seconds"] and not record["refused_allocations"] and not record["degraded"]
               for record in node.records())
