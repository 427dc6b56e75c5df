"""Backfill, live control and parking."""
from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from functools import partial

import frameworks
from findings import Cases, Finding, judge, need
from gpu_node import GpuNode, first_line, go_on, program, release
from holder import BYTES, HOLDER
from simnode import finish

SATURATING = "--pause --seconds 60 --kernel-us 1000 --sync-every 1000"
HEADROOM_MIB = 64  # what jobs leave free for a move


def backfill(node: GpuNode) -> Cases:
    """An owner hardly feels backfill, which gets the time that it leaves."""
    def alone_and_beside(verb: str, options: str) -> tuple[dict[str, float], dict[str, float], float]:
        """The owner's figures, and the percent of its time that the backfill was billed."""
        command = node.timed(verb, f"{options} --seconds {node.seconds} --pause")
        alone = node.start_job(node.card, *command)
        release([alone])
        figures = finish(alone).figures
        owner = node.start_job(node.card, *command)
        assert first_line(owner) == "ready"
        release([node.start_job(f"{node.card} --class backfill", *node.timed("burn", SATURATING))])
        time.sleep(0.3)
        before, start = node.recorded("gpu_seconds")[0], time.monotonic()
        go_on(owner)
        beside = finish(owner).figures
        return figures, beside, 100 * (node.recorded("gpu_seconds")[0] - before) / (time.monotonic() - start)

    def requests() -> Finding:
        alone, beside, percent = alone_and_beside("requests", "35 --kernel-us 5000")
        median, worst = (beside[key] - alone[key] for key in ("median_ms", "worst_ms"))
        harvest = percent / (1 - 5 / 35)
        return node.timing(median <= 2 and worst <= 4 and harvest >= 80,
                           f"{median:+.2f} ms in the median (2), {worst:+.2f} ms at worst (4), "
                           f"{harvest:.0f}% of the idle time harvested (80)")

    def busy() -> Finding:
        alone, beside, _ = alone_and_beside("burn", "--kernel-us 1000 --sync-every 20")
        kept = 100 * beside["kernels"] / alone["kernels"]
        return node.timing(kept >= 99, f"{kept:.1f}% of its throughput alone (99)")

    yield "a 5 ms request every 35 ms", requests
    yield "a busy owner", busy


def control(node: GpuNode) -> Cases:
    """A pause, and a new limit, hold within 100 ms."""
    def percent_after(*command: str) -> float:
        node.run(node.tool, command[0], node.last_job, *command[1:])
        time.sleep(0.12)
        before, start = node.recorded("gpu_seconds")[0], time.monotonic()
        time.sleep(node.seconds)
        return 100 * (node.recorded("gpu_seconds")[0] - before) / (time.monotonic() - start)

    def case() -> Finding:
        release([node.start_job(node.card, *node.timed("burn", "--pause --seconds 60 --sync-every 20"))])
        paused, resumed, limited = percent_after("pause"), percent_after("resume"), percent_after("set", "--limit=30%")
        return node.timing(paused == 0 and resumed > 90 and abs(limited - 30) <= 3,
                           f"paused {paused:.1f}% (0), resumed {resumed:.1f}% (90), limited {limited:.1f}% (27 to 33)")

    yield "pause, resume and --limit 30%", case


def ask(job: subprocess.Popen[str], line: str) -> object:
    print(line, file=job.stdin, flush=True)
    return json.loads(first_line(job))


def parked_mib(node: GpuNode) -> int:
    has_calls = program("import ctypes; ctypes.CDLL('libcuda.so.1').cuCheckpointProcessLock")
    need(node.is_nvidia and node.run(*has_calls, status=None).status == 0, "NVIDIA's driver 570")
    node.need_free_gib(6)
    return 100 if node.is_quick else 2048


def park_and_wake(node: GpuNode, job: subprocess.Popen[str], check: str, mib: int) -> Finding:
    before, start = node.free_mib(), time.monotonic()
    node.run(node.tool, "park", node.last_job)
    seconds_out, freed = time.monotonic() - start, node.free_mib() - before
    node.run(node.tool, "resume", node.last_job)
    start = time.monotonic()
    is_intact = ask(job, check) is True
    return judge(is_intact and freed >= mib, f"{freed:.0f} MiB freed in {seconds_out:.1f} s, back in "
                 f"{time.monotonic() - start:.1f} s, {'intact' if is_intact else 'DAMAGED'}")


def parking(node: GpuNode) -> Cases:
    """A parked process frees the card, and gets every byte back."""
    mib = parked_mib(node)

    def start_holder() -> subprocess.Popen[str]:
        node.policy("park_after = 0")
        job = node.start_job(node.card, *program(HOLDER), env=BYTES)
        first_line(job)
        assert ask(job, f"hold({mib})") == 0
        return job

    def for_a_neighbour(kills: bool) -> Finding:
        first = start_holder()
        ballast = node.start(node.client, "alloc", int(node.free_mib() - HEADROOM_MIB - mib // 2), "--hold", 600,
                             env=node.showing(1))
        assert first_line(ballast) == "ok"
        second = start_holder()
        if kills:
            print("check()", file=first.stdin, flush=True)
            time.sleep(0.3)
            os.killpg(first.pid, signal.SIGKILL)
        answers = [ask(job, "check()") for job in ([second] if kills else [first, second, first, second])]
        seconds, = node.recorded("parked_seconds")
        return judge(all(answers) and (kills or seconds > 0), f"intact: {answers}; parked for {seconds:.1f} s")

    yield "on request", lambda: park_and_wake(node, start_holder(), "check()", mib)
    yield "two jobs on a card with room for one", partial(for_a_neighbour, False)
    yield "one of them is killed as it wakes", partial(for_a_neighbour, True)


def framework_parking(node: GpuNode) -> Cases:
    """PyTorch's tensors survive parking."""
    need("torch" in node.frameworks, "PyTorch")
    mib = parked_mib(node)

    def case(mode: str) -> Finding:
        node.policy("park_after = 0")
        job = node.start_job(node.card, *program(frameworks.TORCH_NOTEBOOK.format(mib=mib)),
                             env={**BYTES, "PYTORCH_CUDA_ALLOC_CONF": mode})
        first_line(job)
        return park_and_wake(node, job, "", mib)

    for mode in frameworks.TORCH_ALLOCATORS:
        yield mode, partial(case, mode)
