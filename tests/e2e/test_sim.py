"""The simulated node's ground truth, which the other tests rely on, is itself right."""
import pytest
from marks import on_each_vendor
from simnode import TESTS, finish, python


def test_the_truth_counts_each_kernel_and_its_time(node, stack):
    figures = node.run(stack.client, "burn", "--seconds", "0.2", "--sync-every", "4").figures
    truth = node.truth(number=[gpu["index"] for gpu in node.gpus].index("0"))
    assert truth["kernels"] == figures["kernels"] > 0
    assert truth["busy_s"] == pytest.approx(figures["kernel_seconds"], abs=0.001)


@on_each_vendor
def test_processes_share_a_cards_memory(node, stack):
    holder = node.start(stack.client, "alloc", "10000", "--hold", "60")
    assert holder.stdout.readline() == "ok\n"
    assert node.run(stack.client, "alloc", "10000", "4000", status=1).lines == ["2", "ok"]
    holder.kill()
    finish(holder, None)


@pytest.mark.needs("hip5", "sim")
def test_the_demo_runs_the_main_job(host):
    result = host.run(TESTS / "demo", env={"TMPDIR": "/tmp"})
    assert "hipSetDevice(3): slot1 has 2 GPUs" in result.out
    assert [line.split()[2] for line in result.lines if line.startswith("heavy")] == ["2", "3"]
    assert "Job light of" in result.out and result.lines[-1].startswith("    slotgpu run --gpus ")


@pytest.mark.needs("opencl")
def test_the_demo_falls_back_to_pocl(host):
    result = host.run(TESTS / "demo", "pocl")
    assert "'3' is not among them" in result.out and "opencl:pocl:3  " in result.out


def test_device_memory_keeps_what_is_copied_and_filled(nvidia):
    """Random copies and fills of every size and alignment, beside the same on the host."""
    nvidia.run(*python("""
        import random
        from gpuapi import *
        SIZE = 8 << 20
        library, chance, model = cuda(), random.Random(1), bytearray(2 * SIZE)
        cuda_context(library)
        base = out(library.cuMemAlloc_v2, c_size_t(2 * SIZE)).value
        ok(library.cuMemsetD8_v2(c_size_t(base), 0, c_size_t(2 * SIZE)))
        for _ in range(150):
            way, unit = chance.choice(["fill", "within", "to"]), chance.choice([1, 2, 4])
            count = chance.randrange(1, 1 << chance.randrange(2, 21))
            at, other = (unit * chance.choice([0, chance.randrange(1 << 19)]) for _ in range(2))
            size, pattern = count * unit, chance.randbytes(unit)
            if way == "fill":
                model[at:at + size] = pattern * count
                ok(library[f"cuMemsetD{8 * unit}_v2"](c_size_t(base + at), int.from_bytes(pattern, "little"),
                                                      c_size_t(count)))
            elif way == "within":
                model[SIZE + other:SIZE + other + size] = model[at:at + size]
                ok(library.cuMemcpyDtoD_v2(c_size_t(base + SIZE + other), c_size_t(base + at), c_size_t(size)))
            else:
                model[at:at + size] = data = chance.randbytes(size)
                ok(library.cuMemcpyHtoD_v2(c_size_t(base + at), data, c_size_t(size)))
            assert cuda_read(library, base, 2 * SIZE) == model, (way, unit, count, at, other)
    """), env={"RIG_BYTES": 1})
