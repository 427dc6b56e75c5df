"""Weights, limits and accounting under contention. The bounds are wide: `make bench` has the targets."""
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from contest import Player, contest, job_pid, measure, one_window, sleep, start_all, wait_until
from marks import QUICK_HIP, as_root, each_value_once, launching_on_each_vendor, on, on_each_vendor, on_hip, timed
from simnode import PROGRAMS, STANDIN_OPENCL, TESTS, TOOL, python

pytestmark = timed

SECONDS = 2

# By default CUDA and HIP spin while they wait, which takes a whole core for each job.
LONG = "--kernel-us 10000 --sync-every 20"
ASLEEP = f"{LONG} --wait blocking-event"


def check_shares(figures, light_percent=20):
    light, heavy = figures
    assert 100 * light["true"] / (light["true"] + heavy["true"]) == pytest.approx(light_percent, abs=12)


def test_weights_divide_the_card_and_each_job_is_billed_its_own(node, stack):
    players = [Player(stack.client, "--weight 1", ASLEEP), Player(stack.client, "--weight 4", LONG)]
    light, heavy = figures = contest(node, players, SECONDS)
    check_shares(figures)
    assert light["gpu"] + heavy["gpu"] < 110 and light["gpu"] < 35
    assert light["held_back"] > 50 and light["contended"] < 5


@pytest.mark.needs("opencl", "cudart")
@pytest.mark.parametrize("other", ["cl-client", "cuda-client"])
def test_opencl_takes_turns_also_with_another_api(nvidia, other):
    check_shares(contest(nvidia, [Player("cl-client", "--weight 1", LONG), Player(other, "--weight 4", LONG)], SECONDS))


@pytest.mark.needs("hip7", "opencl")
def test_amds_opencl_is_held_back_in_rocr(amd):
    amd.job("0 --limit 20%", TESTS / "sim/with-hip7", "cl-client", "fill", "--seconds", "2",
            env={"RIG_KERNEL_US": 10000})
    assert 0.25 < amd.truth()["busy_s"] < 0.6


@as_root
@on("driver")
def test_jobs_of_different_users_take_turns(node, stack):
    node.job("0", "true")  # root makes the state directory
    check_shares(contest(node, [Player(stack.client, "--weight 1", ASLEEP, user=1234),
                                Player(stack.client, "--weight 4", ASLEEP, user=1235)], SECONDS))


@on("driver")
def test_a_jobs_processes_and_the_jobs_inside_it_share_its_weight(node, stack):
    many = f"for i in 1 2; do {TOOL} run --job p$i {stack.client} burn --seconds 600 {ASLEEP} & done; wait"
    node.start_job("0 --weight 1 --job pilot", "sh", "-c", many, env={"RIG_JOB": "pilot"})
    (other,), _ = start_all(node, [Player(stack.client, "--weight 4", ASLEEP)])
    check_shares(measure(node, ["pilot", other], SECONDS))


@each_value_once
@launching_on_each_vendor
@pytest.mark.parametrize("burn", ["--kernel-us 500 --sync-every 900", "--kernel-us 2000 --sync-every 10 --graph"])
def test_a_limit_holds_on_an_idle_card(node, stack, burn):
    node.slow = 3
    job, = one_window(node, [Player(stack.client, "--limit 30%", burn)], settle=0.5, seconds=1)
    assert 24 < job["true"] < 36 and job["held_back"] > 50


@on("driver", *QUICK_HIP)
def test_limits_and_weights_hold_over_several_long_kernels(make_node, stack):
    """The clients sleep while they wait, so the cases can run at once."""
    def jobs(*settings):
        return [Player(stack.client, options,
                       f"--wait blocking-event --kernel-us {seconds * 1e6:.0f} --sync-every {queued}")
                for options, seconds, queued in settings]

    def first_jobs_percent(node, players):
        return one_window(node, players, settle=1, seconds=24)[0]["true"]

    cases = [jobs(("--limit 30%", 2.5, 100)), jobs(("--weight 1", 0.4, 1), ("--weight 9", 0.4, 1)),
             jobs(("--weight 1", 1.5, 1), ("--weight 9", 1.5, 1))]
    nodes = [make_node(hip=stack.hip, **{stack.vendor: 1}) for _ in cases]
    with ThreadPoolExecutor(len(cases)) as pool:
        percents = list(pool.map(first_jobs_percent, nodes, cases))

    # One kernel more or less is 10, 2 and 6 points.
    assert percents == [pytest.approx(30, abs=11), pytest.approx(10, abs=5), pytest.approx(10, abs=8)]


@pytest.mark.needs("opencl")
@pytest.mark.parametrize("kernel, size", [("make_kernel()", 1), ("short", 4096)], ids=["another", "larger"])
def test_after_many_short_opencl_kernels_a_long_one_is_not_queued_deeply(nvidia, kernel, size):
    result = nvidia.job("0 --limit 30%", *python(f"""
        import os, time
        from ctypes import *
        import gpuapi
        api = gpuapi.OpenCL()
        device = api.devices()[0]
        context = api.context(device)
        queue = api.create(api.clCreateCommandQueue, context, device, c_uint64(0))
        program = api.create(api.clCreateProgramWithSource, context, 1, byref(c_char_p(b"")), None)

        def make_kernel():
            return api.create(api.clCreateKernel, program, b"spin")

        def launch(kernel, size, ns):
            api.clSetKernelArg(kernel, 1, c_size_t(8), byref(c_uint64(ns)))
            api.clEnqueueNDRangeKernel(queue, kernel, 1, None, byref(c_size_t(size)), None, 0, None, None)

        short = make_kernel()
        for _ in range(5000):
            launch(short, 1, 1000)
        long, launches, end = {kernel}, 0, time.monotonic() + 1.5
        while time.monotonic() < end:
            launch(long, {size}, 100_000_000)
            launches += 1
        print("launches", launches, flush=True)
        os._exit(0)
    """), env=STANDIN_OPENCL)
    assert 3 <= result.figures["launches"] <= 9


@on("driver")
def test_a_job_whose_neighbour_is_idle_is_never_held_up(node, stack):
    idler = Player(stack.client, "--weight 99", "--duty 0.001")
    names, _ = start_all(node, [Player(stack.client, "--weight 1"), idler])
    working, idle = measure(node, names, 1)
    assert (working["held_back"], idle["gpu"]) == (0, 0)


@on("driver")
@pytest.mark.parametrize("policy, options, takes_turns", [
    ("turns = auto", "", False), ("turns = always", "", True), ("turns = never", "--weight 1", False),
    ("mode = observe", "--weight 1 --limit 10%", False)])
def test_the_policy_decides_and_without_turns_time_is_split(node, stack, policy, options, takes_turns):
    node.policy(policy)
    for job in contest(node, [Player(stack.client, options, ASLEEP)] * 2, 1):
        assert (job["held_back"] > 20, job["contended"] > 20) == (takes_turns, not takes_turns)
        assert 30 < job["gpu"] < 70


@each_value_once
@launching_on_each_vendor
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_holder_that_is_killed_or_stopped_frees_the_card(node, stack, how):
    names, _ = start_all(node, [Player(stack.client, f"--weight {weight}", ASLEEP) for weight in (1, 20)])
    os.kill(job_pid(names[1]), how)
    assert measure(node, names[:1], SECONDS)[0]["held_back"] < 25


@launching_on_each_vendor
def test_an_endless_kernel_does_not_keep_the_card(node, stack):
    """The other job gets its tenth, once it has repaid the 0.2 s that it may have queued while it was alone."""
    names, _ = start_all(node, [Player(stack.client, "--weight 1", ASLEEP)])
    endless = node.start_job("0 --weight 9", stack.client, "abandon", "--kernel-us", "900000000", "--hold", "600")
    endless.stdout.readline()
    sleep(node, 2.5)
    assert measure(node, names, SECONDS)[0]["true"] > 6


@on("driver")
def test_nonsense_on_the_board_holds_nobody_up(node, stack):
    names, _ = start_all(node, [Player(stack.client, "--weight 1", ASLEEP)])
    peer_dir, = node.state.glob("gpu-*")
    (peer_dir / "7-junk").write_bytes(os.urandom(64))
    (peer_dir / "bell").write_bytes(b"")
    assert measure(node, names, 1)[0]["held_back"] == 0


@on_each_vendor
def test_two_jobs_on_two_shared_cards_both_go_on(node, stack):
    def seconds_of_the_first():
        return [gpu["gpu_seconds"] for record in node.records_from_outside() if record["job"] == "first"
                for gpu in record["gpus"]] or [0]

    work = [stack.client, "threads", "--kernel-us", "5000", "--seconds"]
    node.start_job("0,1 --weight 1 --job first", *work, "600")
    wait_until(lambda: min(seconds_of_the_first()) > 0.1, "the first job on both cards")
    assert node.job("1,0 --weight 1 --job second", *work, "1.5").err == ""
    assert all(gpu["gpu_seconds"] > 0.1 and gpu["held_back_seconds"] > 0 for gpu in node.record("second")["gpus"])
    reached = max(seconds_of_the_first())
    wait_until(lambda: min(seconds_of_the_first()) > reached, "the first job to go on")


@launching_on_each_vendor
def test_a_thread_that_is_held_back_blocks_no_other(node, stack):
    figures = node.job("0 --limit 10%", stack.client, "bystander", "--kernel-us", "200000").figures
    assert figures["launch_seconds"] > 1 > 2 * figures["slowest_other_seconds"]


@on_each_vendor
@pytest.mark.parametrize("verb", ["capture", "reset", "streams"])
def test_being_held_back_disturbs_nothing(node, stack, verb):
    kernel_us = 200000 if verb == "reset" else 50000  # a reset can take as long as the rest after a short kernel
    result = node.job("0 --limit 10%", stack.client, verb, "--kernel-us", kernel_us, "--seconds", "1.5")
    assert result.figures["rounds"] > 1 and result.messages == []
    assert node.record()["gpus"][0]["held_back_seconds"] > 0.2 and node.truth()["busy_s"] < 0.5


@on_hip
def test_a_kernel_that_has_left_its_queue_early_is_still_counted(node, stack):
    command = [stack.client, "abandon", "--kernel-us", "600000", "--hold", "0.8"]
    node.job("0 --job fenced", *command, env={"RIG_EARLY_READ_INDEX": 1})
    node.policy("amd_fence = off")
    node.job("0 --job blind", *command, env={"RIG_EARLY_READ_INDEX": 1})
    assert node.record("fenced")["gpus"][0]["gpu_seconds"] > 0.5 > node.record("blind")["gpus"][0]["gpu_seconds"]


def masks(result):
    """The CU masks that reached the driver, as sets of units."""
    queues = {}
    for words in (line.split() for line in result.err.splitlines() if "cu_mask" in line):
        queues.setdefault(words[3], set()).update(
            32 * int(words[5]) + bit for bit in range(32) if int(words[7], 16) >> bit & 1)
    return {frozenset(units) for units in queues.values()}


@on_hip
def test_on_amd_each_slot_can_get_its_own_compute_units(node, stack):
    node.policy("amd_share = cu_mask")
    node.map(f"[slot a]\ngpus = 3, 0\nweight = 1\n[slot b]\ngpus = {node.uuid(0)}\nweight = 3\n")
    env = {"RIG_TRACE": 1, "HSA_CU_MASK_SKIP_INIT": 1}

    def seen(slot, device):
        return masks(node.tool("run", "--slot", slot, stack.client, "burn", "--seconds", "0.01", "--device", device,
                               env=env))

    assert frozenset(range(26)) in seen("a", 1) and frozenset(range(26)) not in seen("a", 0)
    assert seen("b", 0) == {frozenset(range(26, 104))}


@on("driver")
def test_a_job_leaves_the_board_when_it_idles_and_when_it_ends(node, stack):
    job = node.start_job("0", stack.client, "abandon", "--kernel-us", "1000000", "--hold", "600")
    wait_until(lambda: list(node.state.glob("gpu-*/0-*")), "the job's stand")
    wait_until(lambda: not list(node.state.glob("gpu-*/0-*")), "the stand to go")
    assert job.poll() is None
    node.job("0", stack.client, "burn", "--seconds", "0.1")
    assert not list(node.state.glob("gpu-*/0-*"))


def test_the_map_and_the_variables_give_weights_and_limits(nvidia):
    nvidia.map("[slot a]\ngpus = 0\nlimit = 20%")
    burn = [PROGRAMS / "bin/cu-client", "burn", "--kernel-us", "10000"]
    nvidia.run(*burn, bare=True, env={"SLOTGPU_SLOT": "a", "SLOTGPU_LIMIT": "90%", "SLOTGPU_WEIGHT": 2})
    assert nvidia.truth()["busy_s"] < 0.4 and nvidia.record()["gpus"][0]["share"] == 0.2
    assert "--weight 0: '0' is not a weight" in nvidia.job("0 --weight 0", "true", status=125).err
    assert "out of range" in nvidia.job("0 --limit 130%", "true", status=125).err


@on("hip5", "hip6")
def test_a_limit_holds_from_the_first_launch_even_if_rocr_had_work_before(node, stack):
    node.job("0 --limit 10%", *python("""
        import os, time
        from allocators import *
        hip = Hip()
        block = hip.take(MIB)[1]
        hip.api.hipStreamQuery(out(hip.api.hipStreamCreate)), hip.api.hipDeviceSynchronize()
        end = time.monotonic() + 1
        while time.monotonic() < end:
            hip.api.hipMemsetAsync(block, 0, c_size_t(MIB), None)
        os._exit(0)
    """), env={"RIG_KERNEL_US": 10000})
    assert node.truth()["busy_s"] < 0.4


@on("driver")
@pytest.mark.parametrize("other_weight, takes_turns", [(1, False), (2, True)])
def test_short_kernels_of_one_weight_run_side_by_side(node, stack, other_weight, takes_turns):
    node.slow = 3  # on a busy host, launches take so long that the kernels no longer count as short
    players = [Player(stack.client, f"--weight {weight}", "--kernel-us 100") for weight in (1, other_weight)]
    assert (contest(node, players, 1)[0]["held_back"] > 35) == takes_turns
