"""GPU time is counted once and disturbs nothing. The bounds are wide: `make bench` has the accuracy."""
import itertools
import os
import shutil
import signal
import time

import pytest
from contest import Player, job_pid, one_window, start_all
from marks import QUICK_HIP, if_exhaustive, launching_on_each_vendor, on, on_runtimes, timed
from simnode import CACHE, POCL, TESTS, python

pytestmark = timed

BURN = "burn --kernel-us 20000 --seconds 0.8"


def seconds(node, position=0):
    return node.record()["gpus"][position]["gpu_seconds"]


def about(truth):
    assert truth > 0.1
    return pytest.approx(truth, rel=0.35)


def test_time_goes_to_the_gpu_that_did_the_work(node, stack):
    node.job("3,1", stack.client, *BURN.split(), "--duty", "40", "--device", "1")
    idle, used = node.record()["gpus"]
    assert (idle["gpu_seconds"], idle["method"], used["method"]) == (0, "unused", "sampled")
    assert used["gpu_seconds"] == about(node.truth(number=1)["busy_s"])


@launching_on_each_vendor
def test_processes_that_overlap_count_once(node, stack):
    node.job("0", "sh", "-c", f"for i in 1 2 3; do {stack.client} {BURN} --wait blocking-event & done; wait")
    assert seconds(node) == about(node.truth()["busy_s"])


@launching_on_each_vendor
def test_processes_that_follow_each_other_add_up(node, stack):
    node.job("0", "sh", "-c", f"{stack.client} {BURN}; sleep 0.5; {stack.client} {BURN}")
    assert seconds(node) == about(node.truth()["busy_s"])


@launching_on_each_vendor
def test_threads_on_two_gpus_are_counted_for_each(node, stack):
    node.job("0,1", stack.client, "threads", "--kernel-us", "20000", "--seconds", "0.8")
    assert [seconds(node, i) for i in (0, 1)] == [about(node.truth(number=i)["busy_s"]) for i in (0, 1)]


@on_runtimes
def test_graphs_are_counted(node, stack):
    node.job("0", stack.client, *BURN.split(), "--graph", "--sync-every", "3", "--duty", "50")
    assert seconds(node) == about(node.truth()["busy_s"])


@on("driver", "cudart", *QUICK_HIP)
def test_a_card_of_a_pipeline_is_not_billed_while_it_waits_for_the_others(node, stack):
    node.job("0,1,2,3", stack.client, "pipeline", 4, "--kernel-us", 20000, "--seconds", 1.5)
    assert [seconds(node, i) for i in range(4)] == [about(node.truth(number=i)["busy_s"]) for i in range(4)]


@on("driver", "cudart", *QUICK_HIP)
def test_a_stream_is_not_billed_while_it_waits_for_the_host(node, stack):
    node.job("0", stack.client, "callback", "--kernel-us", 10000, "--hold", 0.09, "--seconds", 1.5)
    assert seconds(node) == pytest.approx(node.truth()["busy_s"], abs=0.1)


@pytest.mark.parametrize("stack, client", [("driver", "cu-client"), ("hip6", "hip-client"), ("driver", "cl-client")],
                         indirect=["stack"])
def test_short_kernels_beside_long_ones_are_billed_their_own_time(node, stack, client):
    node.slow = 10
    asleep = "" if client == "cl-client" else "--wait blocking-event"
    players = [Player(client, "", "--kernel-us 200"), Player(client, "", f"--kernel-us 20000 {asleep}")]
    short, long = one_window(node, players, settle=0.4, seconds=1)
    assert 2 < short["true"] < 20
    assert [short["gpu"], long["gpu"]] == pytest.approx([short["true"], long["true"]], abs=5)


@on("driver", *QUICK_HIP)
def test_a_job_is_not_billed_while_it_is_stopped_with_a_full_queue(node, stack):
    """Where a stop finds the meter's thread is chance, so there are many."""
    (name,), _ = start_all(node, [Player(stack.client, "", "--kernel-us 20000 --sync-every 100000")], settle=0.5)
    pid, stopped_seconds = job_pid(name), 0
    before, start = node.records_from_outside()[0]["gpus"][0]["gpu_seconds"], time.monotonic()
    for _ in range(8):
        os.kill(pid, signal.SIGSTOP)
        stopped_at = time.monotonic()
        time.sleep(0.6)
        stopped_seconds += time.monotonic() - stopped_at
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.15)
    billed = node.records_from_outside()[0]["gpus"][0]["gpu_seconds"] - before
    assert billed == pytest.approx(time.monotonic() - start - stopped_seconds, abs=0.5)


KILL = "{} abandon --kernel-us 9000000 --hold 9 | (read launched; sleep 1; kill -9 0)"


@launching_on_each_vendor
def test_time_survives_sigkill(node, stack):
    node.job("0", "setsid", "-w", "sh", "-c", KILL.format(stack.client), status=None)
    assert seconds(node) == about(node.truth()["busy_s"])


# A child forked from HIP 6 or 7 crashes in that runtime's own exit handlers, with or without us.
@pytest.mark.parametrize("stack, verb", [
    ("hip5", "fork"), ("cudart", "fork"), *itertools.product(["hip7", "cudart"], ["capture", "reset", "streams"]),
    ("hip5", "reset"), ("hip6", "capture"), ("hip6", "reset"),
    *if_exhaustive(("hip5", "capture"), ("hip5", "streams"), ("hip6", "streams"))], indirect=["stack"])
def test_the_meter_disturbs_nothing(node, stack, verb):
    """Short rounds give the meter many chances to interfere. A long one shows that it was looking."""
    result = node.job("0", stack.client, verb, "--kernel-us", "3000", "--seconds", "0.5")
    assert result.figures["rounds"] > 0 and result.messages == []
    node.job("1 --job long", stack.client, verb, "--kernel-us", "150000", "--seconds", "0.01")
    assert node.record("long")["gpus"][0]["gpu_seconds"] == about(node.truth(number=1)["busy_s"])


def test_exit_with_a_kernel_running_is_clean(node, stack):
    result = node.job("0", stack.client, "abandon", "--kernel-us", "500000", "--hold", "0.3")
    assert (result.lines, result.messages) == (["launched"], [])
    assert seconds(node) > 0.1


@on("cudart")
@pytest.mark.parametrize("verb", ["burn", "streams", "capture"])
def test_a_driver_without_cuCtxRecordEvent_is_asked_by_stream(node, stack, verb):
    old = node.directory / "old"
    old.mkdir()
    before, _, after = (CACHE / "cuda/cuda-compat/libcuda.so.1").read_bytes().rpartition(b"cuCtxRecordEvent\0")
    (old / "libcuda.so.1").write_bytes(before + b"cuCtxRecordEvenX\0" + after)  # in its symbol table
    env = {"LD_LIBRARY_PATH": old}
    assert node.run(*python("from gpuapi import *; show(hasattr(cuda(), 'cuCtxRecordEvent'))"), env=env).json is False
    node.job("0", stack.client, verb, "--kernel-us", "20000", "--seconds", "0.8", env=env)
    shutil.rmtree(old)
    assert seconds(node) == about(node.truth()["busy_s"])


@pytest.mark.needs("opencl")
def test_opencl_time_agrees_with_the_programs_own_events(host):
    result = host.job("opencl:pocl:1", "sh", "-c", f"$RIG_BUILD/bin/cl-client {BURN} --duty 50", env=POCL)
    assert seconds(host) == about(result.figures["kernel_seconds"])


@pytest.mark.needs("opencl")
def test_opencl_time_survives_sigkill(host):
    host.job("opencl:pocl:1", "sh", "-c", KILL.format("$RIG_BUILD/bin/cl-client"), env=POCL, status=None)
    assert seconds(host) > 0.6


@pytest.mark.needs("hip7", "opencl")
def test_amds_opencl_is_counted_once_through_rocr(amd):
    amd.job("0", TESTS / "sim/with-hip7", "cl-client", "fill", "--seconds", "0.8", env={"RIG_KERNEL_US": 20000})
    assert amd.record()["gpus"][0]["method"] == "sampled"
    assert seconds(amd) == about(amd.truth()["busy_s"])


def test_a_job_that_only_lists_devices_starts_no_thread(nvidia):
    program = python("""
        import glob
        from gpuapi import *
        cuda_addresses(cuda())
        show([open(name).read().strip() for name in glob.glob("/proc/self/task/*/comm")])
    """)
    assert "slotgpu" not in nvidia.job("0", *program).json
    assert seconds(nvidia) == 0
