"""What the benchmarks share: fresh nodes, and rows of figures with their verdicts."""
import itertools
import re

from simnode import STACKS, Host, Node

# A vendor's own count moves by about this much with the addresses that it gets.
VENDOR_NOISE = 400


def as_later_process(preload):
    """A prefix for a command in a job. It keeps the job's marker, but has that preload alone."""
    return ["sh", "-c", 'SLOTGPU_LEAVE=1 env -u SLOTGPU_UUIDS SLOTGPU_MARKER="$SLOTGPU_MARKER" "$@"; exit', "-",
            f"LD_PRELOAD={preload}"]


class Report:
    def __init__(self, directory):
        self.paths = (directory / str(number) for number in itertools.count())
        self.misses = self.rows = 0
        self.pattern = ""

    def wants(self, label: str) -> bool:
        """Whether the command line asks for this row."""
        return bool(re.search(self.pattern, label))

    def node(self, stack, count=1, slow=1):
        return Node.for_stack(next(self.paths), STACKS[stack], count, slow)

    def host(self):
        return Host(next(self.paths))

    def heading(self, text):
        print(f"\n{text}", flush=True)

    def row(self, label, figures, is_met=None):
        """`is_met` is None for a figure with no target."""
        self.rows += 1
        self.misses += is_met is False
        print(f"  {label:46} {figures}  {({None: '', True: 'ok', False: 'MISSED'})[is_met]}".rstrip(), flush=True)

    def cost(self, label, target, node, slot, command, prefix=()):
        """A row for a client that counts its steps. The bare run is in the same job, as its equal."""
        both = ["sh", "-c", 'SLOTGPU_LEAVE=1 "$@" && "$@"', "-"]
        bare, shimmed = (line.split() for line in node.job(slot, *prefix, *both, *command).lines)
        total, calls, own = (int(shimmed[i]) - int(bare[i]) for i in (1, 3, 5))
        self.row(label, f"{own:4} instructions in the shim, {total:+5} on {bare[1]:>5} in all, {calls} system calls",
                 own <= target and total <= target + VENDOR_NOISE and calls == 0)
