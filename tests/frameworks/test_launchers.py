"""The real launchers give their workers the same cards with slotgpu as without, in a slot that is not the first."""
import json
import re

import pytest
from assignments import htcondor, slurm
from simnode import CACHE, TESTS, TOOL, python

pytestmark = pytest.mark.needs("frameworks", "launchers")

BIN = CACHE / "frameworks/bin"
CARDS = 1, 3

# Each rank prints the cards that it sees, and its own.
WORKER = """
import json, os, torch
cards = [str(torch.cuda.get_device_properties(i).uuid) for i in range(torch.cuda.device_count())]
os.write(1, f"RANK {json.dumps([sorted(cards), cards[int(os.environ['LOCAL_RANK'])]])}\\n".encode())
"""

# Without an address, Ray looks for one outside.
RAY = """
import json, ray
ray.init(_node_ip_address="127.0.0.1", include_dashboard=False, num_cpus=2, object_store_memory=80 << 20,
         _temp_dir="/run/ray")

@ray.remote(num_gpus=1)
class Worker:
    def cards(self):
        from gpuapi import cuda, cuda_addresses
        return cuda_addresses(cuda())

workers = [Worker.remote() for _ in range(int(ray.cluster_resources()["GPU"]))]
for cards in ray.get([worker.cards.remote() for worker in workers]):
    print("RANK", json.dumps([cards, cards[0]]))
"""

LAUNCHERS = {
    "deepspeed": ([BIN / "deepspeed", "--master_addr=127.0.0.1"], WORKER),
    "torchrun": ([BIN / "torchrun", "--nproc-per-node=gpu", "--master-addr=127.0.0.1"], WORKER),
    "accelerate": ([BIN / "accelerate", "launch", "--multi_gpu", "--main_process_ip=127.0.0.1"], WORKER),
    "ray": ([BIN / "python"], RAY)}


def ranks(node, launcher, env, *prefix, **options):
    """What the ranks printed; none if the launcher failed."""
    command, source = LAUNCHERS[launcher]
    script = node.directory / "worker.py"
    script.write_text(source)
    result = node.run(*prefix, *command, script, status=None, **options,
                      env={"HOME": node.directory, "RAY_USAGE_STATS_ENABLED": 0, **env})
    assert result.messages == []
    return sorted(map(json.loads, re.findall(r"RANK (.*)", result.out))), result


@pytest.mark.parametrize("origin", ["slurm", "htcondor", "htcondor-uuids", "run"])
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_launcher_agrees_with_and_without_slotgpu(nvidia, launcher, origin):
    env = {"slurm": slurm(nvidia, *CARDS), "htcondor": htcondor(nvidia, *CARDS, by_uuid=False),
           "htcondor-uuids": htcondor(nvidia, *CARDS), "run": {}}[origin]

    # The simulated node has no device cgroup, and its device files are not in the order of its cards.
    own = {} if "uuids" in origin else {"CUDA_VISIBLE_DEVICES": ",".join(map(str, CARDS))}
    bare, bare_result = ranks(nvidia, launcher, {**env, **own, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    start = [TOOL, "run", "--gpus", ",".join(map(str, CARDS)), "--"] if origin == "run" else []
    shimmed, result = ranks(nvidia, launcher, env, *start, bare=not start)
    assert shimmed == bare, result
    if (launcher, origin) == ("deepspeed", "htcondor-uuids"):
        assert "ValueError" in bare_result.err  # it cannot read what HTCondor gives it
    else:
        names = nvidia.pci(*CARDS) if launcher == "ray" else [nvidia.uuid(card)[4:] for card in CARDS]
        assert sorted(card for _, card in shimmed) == sorted(names), result


@pytest.mark.needs("smi")
@pytest.mark.parametrize("origin", [slurm, htcondor])
def test_ray_gives_each_worker_a_card_of_an_amd_slot(amd, origin):
    path = f"{TESTS}/harness:{next(CACHE.glob('frameworks/lib/*/site-packages'))}"
    result = amd.run(TESTS / "sim/with-smi", *python(RAY.replace("cuda", "hip")), bare=True,
                     env={**origin(amd, *CARDS), "PYTHONPATH": path, "HOME": amd.directory})
    assert sorted(map(json.loads, re.findall(r"RANK (.*)", result.out))) == [[[pci], pci] for pci in amd.pci(*CARDS)]


@pytest.mark.parametrize("value, count", [("3", 1), ("2,3,4", 2)])
@pytest.mark.parametrize("setter", ["shell", "program"])
def test_pytorchs_count_agrees_with_the_runtimes_under_fold(nvidia, setter, value, count):
    setting = f"CUDA_VISIBLE_DEVICES={value}"
    result = nvidia.job("3,1 --guard fold", "env", setting if setter == "shell" else "A=1", *python(f"""
        import os
        {"" if setter == "shell" else f"os.environ['CUDA_VISIBLE_DEVICES'] = '{value}'"}
        import torch
        print([torch.cuda.device_count(), torch._C._cuda_getDeviceCount()])
    """, BIN / "python"))
    assert result.json == [count, count]
    assert [message.split(":")[0] for message in result.messages] == [setting]
