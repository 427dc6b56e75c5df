"""Which card each of Slurm's numbers means, as read from gres.conf and slurm.conf."""
import pytest
from simnode import SHIM


def exports(node, gres_conf, slurm_conf=""):
    (node.etc / "gres.conf").write_text(gres_conf)
    (node.etc / "slurm.conf").write_text(slurm_conf)
    result = node.tool("slurm", "prolog", env={"SLURM_CONF": node.etc / "slurm.conf", "SLURMD_NODENAME": "tux07",
                                               "SLURM_JOB_GPUS": 0})
    return dict(line.removeprefix("export ").split("=", 1) for line in result.lines)


@pytest.mark.parametrize("gres_conf, slurm_conf, expected", [
    ("NodeName=tux[03-15] Name=gpu File=/dev/nvidia[3,1]\nNodeName=tux[1-9] Name=gpu File=/dev/nvidia0", "", "3,1"),
    ("Name=shard Count=8 File=/dev/nvidia0\nname = GPU file=/dev/nvidia[0-1]", "", "0*8,1"),
    ("Name=gpu File=/dev/nvidia[0-1]\nName=shard Count=8", "", "0*4,1*4"),
    ("Name=gpu File=/dev/nvidia[0-1]", "NodeName=tux07 CPUs=8 \\\n Gres=gpu:a:2,shard:a:6", "0*3,1*3"),
    ("AutoDetect=nvml", "", "2,0,3,1"),
    ("AutoDetect=nvml\nNodeName=tux07 AutoDetect=off\nName=gpu File=/dev/nvidia[0-2]", "", "0,1,2"),
    ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-2]", "", "2,0,1"),
])
def test_the_order_and_the_shards_of_this_nodes_gpus(nvidia, gres_conf, slurm_conf, expected):
    assert exports(nvidia, gres_conf, slurm_conf)["SLOTGPU_GRES"].replace("/dev/nvidia", "") == expected


def test_an_included_file_counts(nvidia):
    (nvidia.etc / "nodes.conf").write_text("NodeName=DEFAULT Gres=gpu:1,shard:5")
    found = exports(nvidia, "Name=gpu File=/dev/nvidia1", "Include nodes.conf\nInclude slurm.conf")
    assert found["SLOTGPU_GRES"] == "/dev/nvidia1*5" and found["LD_PRELOAD"].startswith(f"{SHIM}:")
