"""The C libraries and processors that the shim must run on, and the programs of tests/bystanders for each."""
import fcntl
import functools
import subprocess
from dataclasses import dataclass

import pytest
from simnode import CACHE, PROGRAMS, ROOT, SHIM, TESTS, clean_environment

SYSROOTS = {version: CACHE / f"glibc{version}/x86_64-conda-linux-gnu/sysroot" for version in (217, 228)}
NEWEST = CACHE / "hip7/usr/lib/x86_64-linux-gnu"

# Without -fPIC, a program that the loader of glibc 2.17 starts by name finds its stdout NULL.
COMPILERS = {
    "host": "gcc",
    "oldest": "gcc -fPIC --sysroot={0} -B{0}/usr/lib64 -L{0}/usr/lib64 -L{0}/lib64".format(SYSROOTS[217]),
    "musl": "x86_64-linux-musl-gcc",
    "aarch64": "clang --target=aarch64-linux-gnu -fuse-ld=lld -Qunused-arguments",
}


def make(directory, *arguments):
    """Tests in other processes may want the same files."""
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["nice", "make", "-s", "-j2", *map(str, arguments)], cwd=directory,
                       env=clean_environment(), check=True)


@functools.cache
def built(compiler, *targets):
    """The directory that has them. `compiler` is a key of COMPILERS, or a command."""
    directory = PROGRAMS / "bystanders" / "".join(filter(str.isalnum, compiler))
    make(directory, "-f", TESTS / "bystanders/Makefile", f"CC={COMPILERS.get(compiler, compiler)}", *targets)
    return directory


@functools.cache
def aarch64_shim():
    shim = PROGRAMS / "aarch64" / SHIM.name
    make(shim.parent, "-C", ROOT, f"CC={COMPILERS['aarch64']}", f"BUILD={shim.parent}", "CFLAGS=-Og", "WERROR=1", shim)
    return shim


@dataclass(frozen=True)
class Platform:
    compiler: str
    parts: tuple = ()
    glibc: object = None  # a directory with another glibc than the machine's

    @property
    def programs(self):
        return built(self.compiler)

    @property
    def shim(self):
        return aarch64_shim() if self.compiler == "aarch64" else SHIM

    def run(self, host, program, *arguments, preloads=(), env=None, **options):
        """As the first process of a job with an empty slot, if the shim is among the preloads."""
        path = ":".join(str(directory) for directory in (self.programs, self.glibc) if directory)
        settings = [f"LD_LIBRARY_PATH={path}", "LD_PRELOAD=" + " ".join(map(str, preloads))]
        if self.compiler == "aarch64":
            start = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", settings[0], "-E", settings[1]]
        else:
            start = ["env", *settings, *([self.glibc / "ld-linux-x86-64.so.2"] if self.glibc else [])]
        return host.run(*start, self.programs / program, *arguments, env={"SLOTGPU_GPUS": "none", **(env or {})},
                        **options)

    def both(self, host, *command, **options):
        """The results without and with the shim."""
        return [self.run(host, *command, preloads=preloads, **options) for preloads in ([], [self.shim])]


HOST = Platform("host")
PLATFORMS = {
    "host": HOST,
    "glibc2.17": Platform("oldest", ("glibc217",), SYSROOTS[217] / "lib64"),
    "glibc2.28": Platform("oldest", ("glibc217", "glibc228"), SYSROOTS[228] / "lib64"),
    "glibc-newest": Platform("host", ("hip7",), NEWEST),
    "musl": Platform("musl", ("bystanders",)),
    "aarch64": Platform("aarch64", ("bystanders",)),
}


def on_platforms(*left_out):
    """Runs a test that takes `platform` on all but these. Only one worker waits for the build for aarch64."""
    groups = {"aarch64": [pytest.mark.xdist_group("aarch64")]}
    return pytest.mark.parametrize("platform", [
        pytest.param(platform, id=name, marks=[pytest.mark.needs(*platform.parts), *groups.get(name, [])])
        for name, platform in PLATFORMS.items() if name not in left_out])
