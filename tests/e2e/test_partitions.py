"""MI300A: partitions that share an address and a UUID."""
import pytest
from marks import each_value_once, if_exhaustive, on, on_hip, timed
from mi300a import Mi300a
from simnode import GIB, MIB, TESTS, python

pytestmark = pytest.mark.needs("sim")

SLOT = "0,1,2"  # the partitions of the first card


@pytest.fixture
def node(tmp_path_factory, stack):
    made = Mi300a(tmp_path_factory.mktemp("node"), hip=stack.hip)
    yield made
    made.close()


def program(node, source):
    command = python("from allocators import *; from gpuapi import *\n" + python(source)[-1])
    return [TESTS / "sim/with-hip7", *command] if node.hip == 7 else command


@each_value_once
@on_hip
@pytest.mark.parametrize("setting, partition", [("HIP_VISIBLE_DEVICES=2", 2), ("CUDA_VISIBLE_DEVICES=1,0", 1),
                                                ("ROCR_VISIBLE_DEVICES=2,1", 2)])
def test_managed_memory_counts_against_the_chosen_partitions_cap(node, setting, partition):
    assert node.job(f"{SLOT} --memory 2G", "env", setting, *program(node, """
        import os
        ok(hip().hipInit(0))
        os.environ["HIP_VISIBLE_DEVICES"] = "0"  # as for a child
        show(Hip().take(1200 * MIB)[0], HipManaged().take(1200 * MIB)[0])
    """)).json == [0, 2]
    assert [gpu["peak_memory_bytes"] > GIB for gpu in node.record()["gpus"]] == [i == partition for i in range(3)]


@on("hip6", "hip7")  # older releases have no MI300A
@pytest.mark.parametrize("name", ["HipPinned", "HipManaged"])
def test_the_runtimes_host_memory_is_charged_once_to_the_partition_in_use(node, name):
    assert node.job(f"{SLOT} --memory 1G", *program(node, f"""
        host, counts = {name}(), []
        ok(host.api.hipSetDevice(1) or Hip.take(host, 200 * MIB)[0])
        for _ in range(2):
            blocks = host.fill(300 * MIB, most=5)
            counts.append(len(blocks))
            for block in blocks:
                host.give(block)
        show(counts)
    """)).json == [2, 2]
    assert [gpu["peak_memory_bytes"] > 800 * MIB for gpu in node.record()["gpus"]] == [False, True, False]


@on_hip
def test_a_process_whose_host_memory_fills_the_cap_can_still_launch(node):
    result = node.job("0 --memory 300M", *program(node, """
        host = HipPinned()
        api, block = host.api, Hip.take(host, MIB)[1]
        count = len(host.fill(MIB, most=400))
        stream = out(api.hipStreamCreate)
        show(count < 300, api.hipMemsetAsync(block, 0, c_size_t(4096), stream), api.hipStreamSynchronize(stream))
    """))
    assert result.json == [True, 0, 0]


@timed
@on("hip7", *if_exhaustive("hip5", "hip6"))
def test_a_limit_holds_on_the_chosen_partition(node, stack):
    node.job(f"{SLOT} --limit 30%", "env", "HIP_VISIBLE_DEVICES=2", stack.client, "burn", "--kernel-us", "10000",
             "--seconds", "3")
    assert 0.22 < node.truth(number=2)["busy_s"] / 3 < 0.4
