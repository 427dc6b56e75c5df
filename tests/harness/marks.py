"""Marks that many test files use."""
import os

import pytest

EXHAUSTIVE = bool(os.environ.get("EXHAUSTIVE"))

# Of a cross product, these keep enough cases to have each value, or each pair of values. EXHAUSTIVE=1 keeps all.
each_value_once = pytest.mark.sampled(1)
each_pair_once = pytest.mark.sampled(2)

# For a test that can fail if its jobs wait long for a CPU.
timed = pytest.mark.timed


def if_exhaustive(*values):
    """Cases that mostly repeat others."""
    return values if EXHAUSTIVE else ()


def on(*stacks):
    """Runs a test that takes `stack` on these stacks only."""
    return pytest.mark.parametrize("stack", stacks, indirect=True)


on_hip = on("hip5", "hip6", "hip7")
on_runtimes = on("hip5", "hip6", "hip7", "cudart")
on_each_vendor = on("hip6", "cudart")

# For jobs that launch, where any release of HIP would do. Only release 7 starts without compiling its kernels anew.
QUICK_HIP = ("hip7", *if_exhaustive("hip6"))
launching_on_each_vendor = on(*QUICK_HIP, "cudart")

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become other users")
