"""Which card each of Slurm's numbers means, as read from gres.conf and slurm.conf."""
import os
import random
import re
import textwrap

import pytest
import slurm
from machine import BUILD, SLOTGPU
from simnode import SHIM

PROLOG = f"TaskProlog={BUILD}/slotgpu-prolog\nGresTypes=gpu,shard\n"
RANDOM_CASES = int(os.environ.get("GRES_CASES", 15))


def exported(result):
    return dict(line.removeprefix("export ").split("=", 1) for line in result.lines)


def short(gres):
    return gres.replace("/dev/nvidia", "").replace("/dev/dri/renderD", "")


# ---- Without Slurm ----

def exports(node, gres_conf, slurm_conf=""):
    (node.etc / "gres.conf").write_text(gres_conf)
    (node.etc / "slurm.conf").write_text(slurm_conf)
    return exported(node.tool("slurm", "prolog", env={
        "SLURM_CONF": node.etc / "slurm.conf", "SLURMD_NODENAME": "tux07", "SLURM_JOB_GPUS": 0}))


@pytest.mark.parametrize("gres_conf, slurm_conf, expected", [
    ("NodeName=tux[03-15] Name=gpu File=/dev/nvidia[3,1]\nNodeName=tux[1-9] Name=gpu File=/dev/nvidia0", "", "3,1"),
    ("Name=shard Count=8 File=/dev/nvidia0\nname = GPU file=/dev/nvidia[0-1]", "", "0*8,1"),
    ("Name=gpu File=/dev/nvidia[0-1]\nName=shard Count=8", "", "0*4,1*4"),
    ("Name=gpu Type=a File=/dev/nvidia[0-1]", "NodeName=tux07 CPUs=8 \\\n Gres=gpu:a:2,shard:a:6", "0*3,1*3"),
    ("AutoDetect=nvml", "", "2,0,3,1"),
    ("AutoDetect=nvml\nNodeName=tux07 AutoDetect=off\nName=gpu File=/dev/nvidia[0-2]", "", "0,1,2"),
    ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-2]", "", "2,0,1"),
    ("AutoDetect=rsmi\nName=gpu File=/dev/nvidia[3,2]", "", "3,2"),
])
def test_the_order_and_the_shards_of_this_nodes_gpus(nvidia, gres_conf, slurm_conf, expected):
    assert short(exports(nvidia, gres_conf, slurm_conf)["SLOTGPU_GRES"]) == expected


def test_an_included_file_counts(nvidia):
    (nvidia.etc / "nodes.conf").write_text("NodeName=DEFAULT Gres=gpu:1,shard:5")
    found = exports(nvidia, "Name=gpu File=/dev/nvidia1", "Include nodes.conf\nInclude slurm.conf")
    assert found["SLOTGPU_GRES"] == "/dev/nvidia1*5" and found["LD_PRELOAD"].startswith(f"{SHIM}:")


def test_rsmi_gives_pci_order_whatever_name_it_has_for_the_cards(amd):
    gres = exports(amd, "AutoDetect=rsmi", "NodeName=tux07 Gres=gpu:aldebaran:4")["SLOTGPU_GRES"]
    assert short(gres).split(",") == [gpu["minor"] for gpu in amd.gpus]


def test_mig_instances_have_numbers_of_their_own_after_the_whole_cards(nvidia):
    for instance in ("gi1/ci0", "gi2/ci0"):
        (nvidia.directory / "fs/proc/driver/nvidia/capabilities/gpu0/mig" / instance).mkdir(parents=True)
    gres = exports(nvidia, "AutoDetect=nvml", "NodeName=tux07 Gres=gpu:3g.40gb:2,gpu:h100:3,shard:10")
    assert short(gres["SLOTGPU_GRES"]) == "2*2,3*2,1*2,0*2,0*2"


def test_an_amd_partition_is_known_by_the_render_node_beside_its_card_file(amd):
    device = amd.directory / "fs/sys/devices/platform/amdgpu_xcp_0"
    for name in ("card9", "renderD133"):
        (device / "drm" / name).mkdir(parents=True)
    (device / "drm/card9/device").symlink_to("../..")
    (amd.directory / "fs/sys/class/drm/card9").symlink_to("../../devices/platform/amdgpu_xcp_0/drm/card9")
    assert short(exports(amd, "Name=gpu File=/dev/dri/card9")["SLOTGPU_GRES"]) == "133"


def test_an_nvidia_card_is_known_by_its_drm_files_and_by_its_address(nvidia):
    link = nvidia.directory / "fs/sys/class/drm/card1/device"
    link.parent.mkdir(parents=True)
    link.symlink_to(f"/sys/bus/pci/devices/{nvidia.gpus[2]['pci']}")
    files = f"/dev/dri/card1,/dev/dri/by-path/pci-{nvidia.gpus[0]['pci']}-render"
    assert short(exports(nvidia, f"Name=gpu File={files}")["SLOTGPU_GRES"]) == "3,2"


# ---- Against slurmd -G ----

@pytest.fixture(scope="module")
def bench(make_machine):
    """Four NVIDIA cards, in PCI order /dev/nvidia2, 0, 3 and 1. The last two are another model."""
    machine = make_machine(nvidia=4)
    for gpu in machine.gpus[2:]:
        path = machine.directory / "fs/proc/driver/nvidia/gpus" / gpu["pci"] / "information"
        path.write_text(path.read_text().replace("H100", "H100 NVL"))
    machine.run("sh", "-ec", """
        mkdir -p /run/munge /var/spool/slurmd /etc/trial/sub /etc/plugins
        touch /etc/plugins/gres_gpu.so /etc/plugins/gpu_nvml.so
        munged --force </dev/null >/dev/null 2>&1""")
    machine.write("/etc/trial/cgroup.conf", "CgroupPlugin=disabled\n")
    machine.env.update(SLURM_CONF="/etc/trial/slurm.conf", SLURM_JOB_GPUS=0)
    return machine


def stand_in_for_nvml(machine):
    """This slurmd has no plugin for NVML, but takes what NVML would tell from a file."""
    machine.write("/etc/trial/fake_gpus.conf", "".join(
        f"simulated_h100{'_nvl' * (place > 1)}|8|0|{links(place)}|/dev/nvidia{gpu['minor']}\n"
        for place, gpu in enumerate(machine.gpus)))


def links(place):
    return ",".join("-1" if other == place else "0" for other in range(4))


def slurmds_list(machine):
    """In the form of SLOTGPU_GRES, or None if slurmd refuses the files."""
    result = machine.run("slurmd", "-G", status=None)
    if result.status or "fatal:" in result.err:
        return None
    gpus, shards = [], {}
    for name, count, files in re.findall(r"Gres Name=(gpu|shard) .*Count=(\d+) .*File=(\S+)", result.err):
        if name == "shard":
            shards[files] = f"*{count}" if int(count) else ""
        else:
            gpus += [files] if count == "1" else machine.run("scontrol", "show", "hostnames", files).lines
    return ",".join(re.search(r"nvidia(\d)", files)[1] + shards.get(files, "") for files in gpus)


def both_lists(machine, gres_conf, conf, has_nvml=False):
    machine.path("/etc/trial/fake_gpus.conf").unlink(missing_ok=True)
    machine.write("/etc/trial/gres.conf", gres_conf + "\n")
    conf = textwrap.dedent(slurm.BASE).replace("=test", "=Test") + PROLOG + conf + "\n"
    machine.write("/etc/trial/slurm.conf", conf)
    if has_nvml:
        stand_in_for_nvml(machine)
    slurmds = slurmds_list(machine)
    machine.write("/etc/trial/slurm.conf", conf + "PluginDir=/etc/plugins\n" * has_nvml)
    return slurmds, short(exported(machine.run(SLOTGPU, "slurm", "prolog"))["SLOTGPU_GRES"])


TYPED = "Name=gpu Type=a File=/dev/nvidia[3,1]\nName=gpu Type=b File=/dev/nvidia[0,2]"


@pytest.mark.parametrize("gres_conf, gres, expected", [
    (TYPED, "gpu:b:2,gpu:a:2", "0,2,3,1"),
    (TYPED, "gpu:B:1(S:0),gpu:a:no_consume:2,gpu:B", "0,2,3,1"),
    (TYPED, "gpu:b:1,gpu:a:1", "0,3"),
    (TYPED, "gpu:3,shard:8", "3*2,1*3,0*3"),
    (TYPED + "\nName=shard Type=a Count=4 File=/dev/nvidia[1,3]\nName=shard Type=b Count=1K File=/dev/nvidia2",
     "gpu:b:2,gpu:a:2,shard:a:4,shard:b:6", "0,2*6,3*2,1*2"),
    ("NodeName=node Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia1", "gpu:2", "1,0"),
    ("NodeName=DEFAULT Name=gpu File=/dev/nvidia0\nNodeName=x,node Name=gpu Files=/dev/nvidia1", "gpu:1", "1"),
    ("# a comment \\\nName=gpu File=/dev/nvi\\  # another\ndia2\nName=gpu File=\"/dev/nvidia1 /dev/nvidia0\"",
     "gpu:3", "2,1,0"),
    ("Name=gpu MultipleFiles=/dev/nvidiactl,/dev/nvidia3\nName=gpu File=/dev/nvidia0", "gpu:2,shard:4", "3*2,0*2"),
    (f"Name=gpu File=/dev/nvidia0 Links={links(1)}\nName=gpu File=/dev/nvidia1 Links={links(0)}", "gpu:2", "0,1"),
    ("AutoDetect=nvidia", "gpu:3", "0,1,2"),
    ("AutoDetect=full", "gpu:4", "0,1,2,3"),
    ("AutoDetect=nvidia", "gpu:nvl:2", "1,3"),
    ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[3,2]", "gpu:2", "3,2"),
    ("NodeName=node AutoDetect=off\nAutoDetect=nvidia\nName=gpu File=/dev/nvidia[3,2]", "gpu:2", "3,2"),
    ("NodeName=node AutoDetect=nvidia\nAutoDetect=off\nName=gpu File=/dev/nvidia[3,2]", "gpu:2", "2,3"),
    ("Name=gpu AutoDetect=nvidia File=/dev/nvidia[3,2]", "gpu:2", "3,2"),
])
def test_the_list_is_slurmds(bench, gres_conf, gres, expected):
    if "=full" in gres_conf and bench.run("slurmd", "-V").out.split()[1] < "26.05":
        pytest.skip("AutoDetect=full came with Slurm 26.05")
    assert both_lists(bench, gres_conf, f"NodeName=node CPUs=8 Gres={gres}") == (expected, expected)


@pytest.mark.parametrize("gres_conf, gres, expected", [
    ("", "gpu:h100_nvl:2,gpu:h100:2", "2,0,3,1"),
    ("", "gpu:2", "0,1"),
    ("Name=gpu File=/dev/nvidia[2]\nName=gpu File=/dev/nvidia1", "gpu:2", "1,2"),
    ("Name=gpu Type=h100 File=/dev/nvidia[0,2]", "gpu:h100:2", "0,2"),
])
def test_the_list_is_that_of_a_slurmd_with_nvml(bench, gres_conf, gres, expected):
    lists = both_lists(bench, f"AutoDetect=nvml\n{gres_conf}", f"NodeName=node CPUs=8 Gres={gres}", has_nvml=True)
    assert lists == (expected, expected)


@pytest.mark.parametrize("conf", [
    "Include /etc/trial/sub/%c-%c.conf",
    "include sub/outer.conf  # which names a file beside slurm.conf",
    "NodeName=DEFAULT Gres=gpu:b:1,gpu:a:1\nNodeName=DEFAULT CPUs=8\nNodeName=node\nNodeName=DEFAULT Gres=gpu:4",
    "NodeName=DEFAULT Gres=gpu:4,shard:8\nNodeName=node CPUs=8 Gres=gpu:b:1,gpu:a:1",
    "NodeName=n[1-3] NodeHostname=x,node,y CPUs=8 Gres=gpu:b:1,gpu:a:1",
])
def test_the_nodes_line_is_found_where_slurmd_finds_it(bench, conf):
    for name in ("sub/test-test.conf", "inner.conf"):
        bench.write(f"/etc/trial/{name}", "NodeName=node CPUs=8 Gres=gpu:b:1,gpu:a:1\n")
    bench.write("/etc/trial/sub/outer.conf", "Include inner.conf\n")
    bench.write("/etc/trial/sub/gres.conf", TYPED.replace("Name=", "NodeName=node,n2 Name=") + "\n")
    assert both_lists(bench, "Include sub/gres.conf", conf) == ("0,3", "0,3")


def random_case(pick):
    """A gres.conf, a Gres= that may count more or less than it has, and whether slurmd has NVML."""
    detect = pick.choice(["", "", "nvidia", "nvml", "NVML"])
    types = pick.choice([[""], ["a", "b"], ["h100", "nvl"], ["H100", "h100_nvl", "b"]])
    minors, lines, shard_lines, counts = pick.sample(range(4), pick.randint(0 if detect else 1, 4)), [], [], {}
    while minors:
        size = pick.randint(1, 3)
        files, minors, kind = minors[:size], minors[size:], pick.choice(types)
        counts[kind] = counts.get(kind, 0) + len(files)
        names = pick.choice([f"/dev/nvidia{files}".replace(" ", ""), ",".join(f"/dev/nvidia{n}" for n in files)])
        words = f"Type={kind} " * bool(kind) + f"File={names}"
        start = pick.choice(["", "", "NodeName=node ", "NodeName=n[1-2],node ", "NodeName=other "])
        has_links = detect != "NVML" and pick.random() < 0.3 and len(files) == 1
        lines.append(f"{start}Name=gpu {words}" + (f" Links={links(files[0] ^ 1)}" if has_links else ""))
        shard_lines.append(f"{start}Name=shard {words} Count={pick.randint(1, 9)}")
    lines += pick.choice([[], [], shard_lines, shard_lines[1:], [f"Name=shard Count={pick.randint(1, 12)}"]])
    lines += pick.choice([[f"AutoDetect={detect}"], [f"NodeName=node AutoDetect={detect}", "AutoDetect=off"]]
                         ) if detect else pick.choice([[], ["NodeName=node AutoDetect=off", "AutoDetect=nvidia"]])
    pick.shuffle(lines)
    listed = pick.choice([[""], *[pick.sample(types, pick.randint(1, len(types)))] * 3])
    gres = [f"gpu:{kind}:{counts.get(kind, 1) if pick.random() < 0.6 else pick.randint(1, 4)}" for kind in listed]
    gres += [f"shard:{kind}:{pick.randint(1, 12)}" for kind in pick.choice([[], [""], listed])]
    return "\n".join(lines), ",".join(gres).replace("::", ":"), detect == "NVML"


def test_random_files_give_slurmds_list(bench):
    compared = 0
    for seed in range(RANDOM_CASES):
        gres_conf, gres, has_nvml = random_case(random.Random(seed))
        slurmds, ours = both_lists(bench, gres_conf, f"NodeName=node CPUs=8 Gres={gres}", has_nvml)
        assert slurmds in (None, "", ours), f"seed {seed}, Gres={gres}\n{gres_conf}"
        compared += bool(slurmds)
    print(f"slurmd had GPUs in {compared} cases of {RANDOM_CASES}")
    assert compared > RANDOM_CASES / 2


# ---- Jobs ----

def cards_of(machine, options):
    return machine.run("srun", *options.split(), machine.client, "list", user="ann").listed


def test_a_job_gets_the_card_of_any_of_its_files(make_machine):
    machine = make_machine(amd=4)
    by_index = {int(gpu["index"]): gpu for gpu in machine.gpus}
    by_path = f"/dev/dri/by-path/pci-{by_index[3]['pci']}-card"
    machine.run("sh", "-ec", f"""
        cd /dev/dri; mkdir by-path
        for n in 0 1 2 3; do touch card$n; mount --bind /dev/null card$n; done
        ln -s ../card3 {by_path}; ln -s dri/card0 /dev/gpu-left""")
    slurm.start(machine, PROLOG, f"""
        Name=gpu Type=card File=/dev/dri/card1
        Name=gpu Type=path File={by_path}
        Name=gpu Type=link File=/dev/gpu-left
        Name=gpu Type=pair MultipleFiles=/dev/kfd,/dev/dri/card2\n""", "gpu:pair:1,gpu:link:1,gpu:card:1,gpu:path:1")
    assert [cards_of(machine, f"--gres=gpu:{kind}:1") for kind in ("link", "card", "pair", "path")] == [
        [by_index[index]["pci"]] for index in range(4)]


def test_a_job_gets_its_type_and_its_shards_from_a_slurmd_that_fetches_its_files(make_machine):
    machine = make_machine(nvidia=4)
    machine.write("/etc/slurm/test.conf", "SlurmctldParameters=enable_configless\n" + PROLOG)
    machine.write("/etc/slurm/cards.conf", TYPED + "\n")
    slurm.start(machine, "Include %c.conf\n", """NodeName=node AutoDetect=off\nAutoDetect=nvidia\nInclude cards.conf
        Name=shard Type=a Count=4 File=/dev/nvidia3\nName=shard Type=b Count=2 File=/dev/nvidia0\n""",
                "gpu:b:2,gpu:a:1,shard:a:4,shard:b:2")
    machine.run("sh", "-ec", """
        old=$(cat /run/slurmd-node.pid); kill $old; timeout 60 tail -s 0.1 --pid=$old -f /dev/null
        slurmd --conf-server 127.0.0.1 </dev/null >/dev/null 2>&1
        timeout 60 sh -c 'until [ -e /run/slurm/conf ]; do sleep 0.1; done'; rm -r /etc/slurm""")
    by_minor = {int(gpu["minor"]): gpu["pci"] for gpu in machine.gpus}
    assert cards_of(machine, "--gres=gpu:b:2") == [by_minor[0], by_minor[2]]
    assert cards_of(machine, "--gres=gpu:a:1") == [by_minor[3]]
    assert [machine.run("srun", f"--gres=shard:{kind}:1", machine.client, "meminfo", user="ann").figures["total"]
            for kind in "ab"] == [4096, 8192]
    assert short(exported(machine.run(SLOTGPU, "slurm", "prolog", env={"SLURM_JOB_GPUS": 0}))["SLOTGPU_GRES"]) \
        == "0*2,2,3*4"
