"""Histories, made-up records and crowds of ledgers, for the tests and the benchmark of `usage` and `collect`."""
import json
import time

from simnode import PYTHON, TIMEOUT, python

# Takes GPU memory on order: a line "+N" allocates N MiB and answers the vendor's code, and "-" frees all.
ALLOCATOR = python("""
    import sys
    from gpuapi import *
    library, held = cuda(), []
    cuda_context(library)
    show("ready")
    for line in sys.stdin:
        if line[0] == "-":
            show(sum(library.cuMemFree_v2(held.pop()) for _ in range(len(held))))
            continue
        address = c_uint64()
        code = library.cuMemAlloc_v2(byref(address), c_size_t(int(line) << 20))
        held += [] if code else [address]
        show(code)
""", PYTHON)
WAITER = ["sh", "-c", "echo; read never; true"]


def started(process):
    """Waits for the first line."""
    assert process.stdout.readline(), process.communicate()
    return process


def ask(process, line):
    print(line, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def eventually(look, holds=bool):
    """Looks until what it sees holds, and returns that."""
    deadline = time.monotonic() + TIMEOUT / 4
    while not holds(seen := look()):
        assert time.monotonic() < deadline, seen
        time.sleep(0.02)
    return seen


def keep_history(host):
    """Gives the host or node a history of its own, and returns its path."""
    path = host.directory / "run/history/usage.jsonl"
    host.env["SLOTGPU_HISTORY"] = path
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def gpu(number=0, /, **fields):
    return {"id": f"0000:{number + 3:02x}:00.0", "pci": f"0000:{number + 3:02x}:00.0",
            "uuid": "GPU-5a1b2c3d-0000-4000-8000-f980f88ef316", "name": "NVIDIA H100 80GB HBM3", "share": 1.0,
            "gpu_seconds": 1800.0, "contended_seconds": 0.0, "held_back_seconds": 0.0, "method": "sampled",
            "peak_memory_bytes": 3 << 30, "memory_limit_bytes": None, "memory_bytes": None, **fields}


def record(number, **fields):
    return {"version": 1, "job": f"pool#{number}.0#1798193442", "attempt": 1, "parent": None, "host": "node7",
            "slot": "slot1_2", "user": "alice", "group": "physics", "uid": 1000, "mode": "enforce",
            "start": "2026-11-10T10:00:00Z", "end": "2026-11-10T11:00:00Z", "wall_seconds": 3600.0,
            "guarded_calls": 0, "refused_allocations": 0, "degraded": False,
            "assigned_by": "_CONDOR_AssignedGPUs=GPU3", "first_message": None, "run": f"{number:016x}",
            "claimed_user": None, "gpus": [gpu()], **fields}


def lines(*records):
    return "".join(json.dumps(each) + "\n" for each in records)


def multiply_ledger(state, run, count):
    """Turns the only ledger, whose record has that `run`, into those of `count` jobs."""
    ledger, = state.glob("*.ledger")
    content, key = ledger.read_bytes(), ledger.name.split("-")[1]
    for number in range(1, count):
        name = ledger.name.replace(key, f"{number:016x}")
        (state / name).write_bytes(content.replace(ledger.name.encode(), name.encode()).replace(
            int(run, 16).to_bytes(8, "little"), number.to_bytes(8, "little")))
