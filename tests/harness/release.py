"""The first release, built from this repository's history, for the tests of upgrades."""
import fcntl
import subprocess

from simnode import CACHE, ROOT

COMMIT = "d8f842c"


def is_in_history():
    return subprocess.run(["git", "-C", ROOT, "cat-file", "-e", COMMIT], capture_output=True).returncode == 0


def make(stamp, *targets):
    """Returns its build directory. The targets are built once."""
    source = CACHE / f"release-{COMMIT}"
    source.mkdir(parents=True, exist_ok=True)
    with open(source / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (source / stamp).exists():
            archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMIT])
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
            subprocess.run(["env", "-u", "MAKEFLAGS", "make", "-s", "-j2", "-C", source, "BUILD=build", *targets],
                           check=True)
            (source / stamp).touch()
    return source / "build"


def build():
    """Returns the directory of its `slotgpu` and `libslotgpu.so`."""
    return make(".complete", "build/slotgpu", "build/libslotgpu.so")


def package(kind):
    return next(make(f".{kind}", kind).glob(f"slotgpu*.{kind}"))
