"""A simulated node that runs a Debian system with real HTCondor, Slurm and Apptainer, and the users ann and bob."""
import re
import shutil
import subprocess
import time
from pathlib import Path

from simnode import CACHE, MAIN, TESTS, TIMEOUT, Node, clean_environment, finish

SYSTEM = CACHE / "cluster/root"
PARTS = ("sim", "cluster", "glibc217", "hip5", "hip6", "cuda", "nvml")

# The build under a path that jobs see too.
BUILD = "/opt/build"
SLOTGPU = f"{BUILD}/slotgpu"
CLIENTS = {"amd": f"{BUILD}/tests/hip6/hip-client", "nvidia": f"{BUILD}/tests/bin/cu-client"}


def wait_for(what, look, explain=str):
    """The first true value that `look` returns."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}\n{explain()}"
        time.sleep(0.2)
    return value


def descendants(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [found for child in children for found in (child, *descendants(child))]


class Machine(Node):
    """Commands run inside it, as root or with `user="ann"`. It has only loopback, and no cgroups."""

    def __init__(self, directory, amd=0, nvidia=0):
        super().__init__(directory, amd, nvidia, hip=6)
        del self.env["SLOTGPU_HISTORY"]  # its /var is its own
        self.client = CLIENTS["amd" if amd else "nvidia"]
        self.lend_tool_libraries()
        self.first = subprocess.Popen(
            [TESTS / "sim/node", "--state", self.directory, "--system", SYSTEM, "--", TESTS / "sim/boot"],
            env=clean_environment(), text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert self.first.stdout.readline() == "ready\n", finish(self.first, None)
        self.pid = descendants(self.first.pid)[1]
        self.env.update(PATH=f"/usr/sbin:/usr/bin:{BUILD}:{BUILD}/tests/bin:{BUILD}/tests/hip6:/opt/cache/nvml/bin")

    def lend_tool_libraries(self):
        """The system may lack the releases that the command was built with."""
        lent = self.directory / "tool-libraries"
        lent.mkdir()
        self.directory.chmod(0o755)
        for path in re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", MAIN], text=True)):
            if not re.search(r"/lib[cm]\.so", path):
                shutil.copy(path, lent)

    def path(self, inside):
        """Where a file of the machine is for us."""
        return Path(f"/proc/{self.pid}/root{inside}")

    def write(self, inside, text, mode=0o644):
        self.path(inside).write_text(text)
        self.path(inside).chmod(mode)

    def lose_nvidia_card(self, number):
        """From the kernel's list, and from its driver's."""
        shutil.rmtree(self.directory / "fs/proc/driver/nvidia/gpus" / self.gpus[number]["pci"])
        self.run("umount", f"/dev/nvidia{self.gpus[number]['minor']}")

    def prefix(self, bare=False, user=None):
        home = f"/home/{user}" if user else "/"
        words = [shutil.which("nsenter"), "--target", self.pid, "--mount", "--net", "--pid", "--ipc", "--uts"]
        words += ["setpriv", "--reuid", user, "--regid", user, "--init-groups"] if user else []
        return words + ["env", "-C", home, f"HOME={home}"] + ([f"LD_PRELOAD={BUILD}/libslotgpu.so"] if bare else [])

    def close(self):
        """Its first process takes the daemons along, which hold our pipes."""
        finish(self.first, None)
        super().close()
