"""A made-up pool's month of records. `python3 made_up.py >pool.jsonl` gives the data of the README's picture."""
import random
import sys
import time
from collections.abc import Iterator

from history import gpu, lines, record

GIB = 1 << 30
NOVEMBER = 1793491200
MONTH = 30 * 86400
MODELS = [("NVIDIA H100 80GB HBM3", 80), ("NVIDIA A100-SXM4-40GB", 40), ("AMD Instinct MI210", 64)]

# A user's group, and how busy and how full they keep a card.
HABITS = {"user-a": ("vision", 0.9, 0.8), "user-b": ("vision", 0.7, 0.6), "user-c": ("physics", 0.8, 0.3),
          "user-d": ("physics", 0.1, 0.1), "user-e": ("chemistry", 0.5, 0.4), "user-f": ("teaching", 0.03, 0.05)}


def stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def profiled(number: int = 0, **fields: object) -> dict:
    """A GPU with all the fields that today's records have."""
    return gpu(number, **{
        "weight": None, "limit": None, "class": "owner", "idle_seconds": 0.0, "paused_seconds": 0.0,
        "parked_seconds": 0.0, "parked_bytes": None, "unparkable": None, "number": number,
        "card_memory_bytes": 80 * GIB, "pid": None, "limit_wait_seconds": 0.0, "neighbour_wait_seconds": 0.0,
        "memory_wait_seconds": 0.0, "largest_allocation_bytes": None, "preallocator": None,
        "timeline": "455545554555455545554555455", "timeline_step_seconds": 137.439, **fields})


def job(number: int, **fields: object) -> dict:
    """The same for a job, from an HTCondor node with slivers."""
    made = record(number, **{
        "last_refusal": None, "unguarded_runtime": None, "changes": 0, "paused": None, "eviction_asked": None,
        "scheduler": "HTCondor", "short_id": f"{number}.0", "nodes": None, "shares_per_card": None, "slivers": True,
        "gpus": [profiled()], **fields})
    made["gpus"] = made.pop("gpus")
    return made


def month(seed: int = 1) -> Iterator[dict]:
    draw, number = random.Random(seed), 100
    for node in range(12):
        model, size = MODELS[node % 3]
        for pair in (0, 2):
            now = NOVEMBER + draw.uniform(0, 7200)
            while now < NOVEMBER + MONTH - 600:
                wall = round(min(draw.expovariate(1 / 30000) + 60, NOVEMBER + MONTH - now - 1))
                user = draw.choice(list(HABITS))
                group, busy, full = HABITS[user]
                gpus = [profiled(pair + i, name=model, card_memory_bytes=size * GIB,
                                 gpu_seconds=round(wall * busy * draw.uniform(0.8, 1.1), 3),
                                 peak_memory_bytes=int(size * GIB * full * draw.uniform(0.7, 1.1)))
                        for i in range(1 if group == "teaching" else 2)]
                if group == "chemistry":
                    gpus[1].update(gpu_seconds=0.0, peak_memory_bytes=0, method="unused")
                number += 1
                yield job(number, user=user, group=group, host=f"node{node}", start=stamp(now), end=stamp(now + wall),
                          wall_seconds=float(wall), gpus=gpus)
                now += wall + draw.expovariate(1 / (40000 if time.gmtime(now + wall).tm_wday > 4 else 2000))


if __name__ == "__main__":
    sys.stdout.write(lines(*month()))
