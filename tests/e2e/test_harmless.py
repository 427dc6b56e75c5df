"""The meter's own thread and calls leave the program as it is without them."""
import pytest
from marks import QUICK_HIP, each_pair_once, each_value_once, if_exhaustive, on, timed

pytestmark = timed

SETTINGS = {"plain": ("", ""), "observe": ("mode = observe", ""), "limit": ("", "--limit 30%")}
with_each_setting = pytest.mark.parametrize("policy, options", SETTINGS.values(), ids=SETTINGS)


@each_pair_once
@on("driver", "cudart", "hip6")
@with_each_setting
@pytest.mark.parametrize("step", ["stream", "capture", "launch"])
def test_a_gpu_that_waits_for_its_peer_does_not_hold_up_the_peers_thread(node, stack, policy, options, step):
    """A deadlock lasts 5 s here, and for ever on a GPU."""
    node.policy(policy)
    result = node.job(f"0,1 {options}", stack.client, "peers", step)
    assert result.figures["wall_seconds"] < 2 and result.messages == []


@on("driver")
def test_work_that_only_waits_does_not_hold_up_a_limited_jobs_launch_as_a_long_kernel_would(make_node, stack):
    """On one card the peer is a second context, whose launches are paced together with those behind the wait."""
    result = make_node(nvidia=1).job("0 --limit 30%", stack.client, "peers", "backlog")
    assert result.figures["wall_seconds"] < 1.5
    assert result.messages == []


@each_value_once
@on("hip5", "hip6")
@with_each_setting
def test_a_queue_with_one_producer_gets_no_packet_of_ours(node, stack, policy, options):
    """The pauses leave the queue empty, which is when the meter would add a barrier."""
    node.policy(policy)
    result = node.job(f"0 {options}", "timeout", 20, "hsa-client", "burn", "--submit", "single", "--wait", "query",
                      "--kernel-us", 5000, "--duty", 60)
    assert result.figures["kernels"] == sum(node.truth(number=i)["kernels"] for i in range(len(node.gpus))) > 10


@each_value_once
@on("driver", *QUICK_HIP)
@with_each_setting
def test_no_descriptor_of_the_program_is_closed(node, stack, policy, options):
    node.policy(policy)
    figures = node.job(f"0 {options}", stack.client, "descriptors", "--seconds", 2).figures
    assert figures["lost"] == 0 and figures["rounds"] > 500


@on("driver", *QUICK_HIP, *if_exhaustive("cudart"))
@with_each_setting
def test_a_launch_is_no_more_of_a_cancellation_point_than_it_is_bare(node, stack, policy, options):
    """The pause lets the meter go idle, so that the cancelled thread is the one that wakes it."""
    node.policy(policy)
    cancel = ["timeout", 20, stack.client, "cancel", "--kernel-us", 10000, "--sync-every", 20, "--hold"]
    assert node.job(f"0 {options}", *cancel, 1).figures == node.run(*cancel, 0).figures
