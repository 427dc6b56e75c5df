"""A simulated node of four MI300A APUs, in any partition mode.

The addresses are a real node's. The rest follows the kernel's source, and is no capture. The target stays gfx90a, for
the clients.
"""
import shutil

from simnode import GIB, Node

APUS = 4

# A card's partitions, and its chiplets. The last two are modes of the MI300X, which has eight.
MODES = {"SPX": (1, 6), "DPX": (2, 6), "TPX": (3, 6), "CPX": (6, 6), "QPX": (4, 8), "CPX8": (8, 8)}


def put(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"{key} {word}" for key, word in value.items()] if isinstance(value, dict) else [value]
    path.write_text("".join(f"{line}\n" for line in lines))


class Mi300a(Node):
    def __init__(self, directory, hip=5, mode="TPX", own_uuids=False, bus=2):
        """Newer kernels give each partition a UUID of its own. A virtual machine may have each card on bus 0."""
        (self.partitions, self.chiplets), self.mode, self.own_uuids, self.bus = MODES[mode], mode, own_uuids, bus
        super().__init__(directory, amd=1, hip=hip)

    def prepare(self):
        super().prepare()
        self.fs = self.directory / "fs"
        self.nodes = self.fs / "sys/devices/virtual/kfd/kfd/topology/nodes"
        cpu, gpu = (dict(map(str.split, (self.nodes / f"{n}/properties").read_text().splitlines())) for n in (0, 2))
        for path in self.fs.glob("sys/devices/pci*"):
            shutil.rmtree(path)
        for path in (self.nodes, self.fs / "dev/dri", self.fs / "sys/class/drm", self.fs / "sys/bus/pci/devices"):
            shutil.rmtree(path)
            path.mkdir()
        self.add_cpus(cpu)
        rows = [self.add_partition(gpu, apu, part) for apu in range(APUS) for part in range(self.partitions)]
        put(self.directory / "gpus.tsv", "\n".join(["vendor\tpci\tuuid\tminor\tnuma\tindex\tdriver_id", *rows]))

    def add_cpus(self, properties):
        numa = self.fs / "sys/devices/system/node"
        for name in ("online", "possible", "has_cpu", "has_memory"):
            put(numa / name, f"0-{APUS - 1}")
        for apu in range(APUS):
            if apu >= 2:
                shutil.copytree(numa / f"node{apu - 2}", numa / f"node{apu}", symlinks=True)
            put(numa / f"node{apu}/distance", " ".join("10" if other == apu else "32" for other in range(APUS)))
            put(self.nodes / f"{apu}/properties",
                {**properties, "io_links_count": self.partitions, "cpu_cores_count": 1, "p2p_links_count": 0})
            put(self.nodes / f"{apu}/gpu_id", 0)
            put(self.nodes / f"{apu}/mem_banks/0/properties", {"heap_type": 0, "size_in_bytes": 128 * GIB})

    def add_partition(self, properties, apu, part):
        """Returns its row of the node's table."""
        index, minor = apu * self.partitions + part, 128 + 8 * apu + part
        number, unique = APUS + index, 0x5c4d3e2f1a0b9c8d + 0x1111111111111111 * apu
        pci = f"{apu:04x}:{self.bus:02x}:00.{part}"
        unique += part if self.own_uuids else 0
        node, chiplets = self.nodes / str(number), self.chiplets // self.partitions
        put(node / "properties", {
            **properties, "simd_count": 152 * chiplets, "device_id": 0x74a0, "domain": apu, "unique_id": unique,
            "location_id": self.bus << 8 | part, "drm_render_minor": minor, "num_xcc": chiplets,
            "array_count": 4 * chiplets, "cu_per_simd_array": 10, "p2p_links_count": 0})
        put(node / "gpu_id", 1000 + number)
        put(node / "name", "ip discovery")
        put(node / "mem_banks/0/properties", {"heap_type": 1, "size_in_bytes": 16 * GIB, "flags": 0, "width": 8192})
        put(node / "caches/0/properties", {"processor_id_low": properties["simd_id_base"], "level": 1, "size": 16,
                                           "cache_line_size": 64, "type": 9})
        for source, target, link in ((number, apu, 0), (apu, number, part)):
            put(self.nodes / f"{source}/io_links/{link}/properties",
                {"type": 11, "node_from": source, "node_to": target, "weight": 15, "flags": 1})

        # Only a card's first partition is a PCI device.
        device = f"devices/virtual/xcp/amdgpu_xcp_{minor - 129}" if part else f"devices/pci{pci[:7]}/{pci}"
        if not part:
            for name, value in {"vendor": "0x1002", "device": "0x74a0", "class": "0x120000", "numa_node": apu,
                                "product_name": "AMD Instinct MI300A", "unique_id": f"{unique:016x}",
                                "current_compute_partition": self.mode[:3]}.items():
                put(self.fs / "sys" / device / name, value)
            (self.fs / "sys/bus/pci/devices" / pci).symlink_to(f"../../../{device}")
        self.add_render_node(device, minor)
        return f"amd\t{pci}\tGPU-{unique:016x}\t{minor}\t{apu}\t{index}\t{1000 + number}"

    def add_render_node(self, device, minor):
        render = f"{device}/drm/renderD{minor}"
        put(self.fs / "sys" / render / "dev", f"226:{minor}")
        (self.fs / "sys" / render / "device").symlink_to(f"../../../{device.rpartition('/')[2]}")
        (self.fs / f"sys/class/drm/renderD{minor}").symlink_to(f"../../{render}")
        (self.fs / f"dev/dri/renderD{minor}").touch()
        (self.fs / f"dev/dri/renderD{minor}").chmod(0o666)

    def files_outside(self, *numbers):
        """What a device cgroup denies a job with those partitions."""
        others = [gpu for number, gpu in enumerate(self.gpus) if number not in numbers]
        return " ".join(f"/dev/dri/renderD{gpu['minor']} /sys/devices/virtual/kfd/kfd/topology/nodes/"
                        f"{APUS + int(gpu['index'])}/properties" for gpu in others)
