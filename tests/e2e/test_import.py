"""slotgpu map --from, on what the real tools print."""
import re

import pytest
from simnode import CACHE, STANDIN_MIG, TOOL

DISCOVERY = CACHE / "condor25/libexec/condor/condor_gpu_discovery"
UUID = "5368a050-1111-2222-3333-44444444444"


def slots(result):
    """Each slot's lines, joined."""
    return [" ".join(re.findall(r" = (.*)", body)) for body in re.findall(r"\[slot \w+\]\n((?:.+\n)*)", result.out)]


def imported(node, text, *options, status=0):
    (node.directory / "input").write_bytes(text if isinstance(text, bytes) else text.encode())
    return node.tool("map", "--from", "input", *options, status=status)


@pytest.mark.needs("condor25")
@pytest.mark.parametrize("flags, order, limits", [
    ("", "0123", ""), ("-by-index", "0123", ""), ("-extra -diagnostic -verbose", "0123", ""),
    ("-config -extra -not-nested -uuid", "0123", ""), ("-repeat", "01230123", " 1"),
    ("-repeat -packed -by-index", "00112233", " 1"), ("-divide 2 -properties", "01230123", " 50% 1"),
    ("-divide 2 -packed -extra -not-nested", "00112233", " 50% 1")])
def test_each_form_of_condor_gpu_discovery(nvidia, flags, order, limits):
    result = nvidia.run("sh", "-c", f"{DISCOVERY} {flags} 2>&1 | {TOOL} map --from -")
    assert (slots(result), result.err) == ([pci + limits for pci in nvidia.pci(*map(int, order))], "")


@pytest.mark.needs("condor25")
def test_amd_ids_are_hip_indices(make_node):
    amd = make_node(amd=4, hip=6)
    result = imported(amd, amd.run(DISCOVERY).out)
    assert slots(result) == [gpu["pci"] for gpu in sorted(amd.gpus, key=lambda gpu: gpu["index"])]


@pytest.mark.needs("condor25")
@pytest.mark.parametrize("form", ["-nested", "-not-nested"])
def test_another_nodes_mig_instances_keep_their_uuids(amd, form):
    text = amd.run(DISCOVERY, "-simulate:5", "-extra", form).out
    result = imported(amd, text)
    assert slots(result) == re.findall(r'DeviceUuid="(MIG-[^"]+)"', text) and len(slots(result)) > 1
    assert "is not on this node" in result.messages[0] and "[gpu" not in result.out


def test_nvidia_smi_and_a_layout_on_top(nvidia):
    text = nvidia.run("nvidia-smi", "-L").out
    assert slots(imported(nvidia, text)) == nvidia.pci(0, 1, 2, 3)
    assert slots(imported(nvidia, text.replace("\n", "\r\n").encode("utf-8-sig"), "--slots", 2)) == [
        ", ".join(nvidia.pci(0, 1)), ", ".join(nvidia.pci(2, 3))]


def test_a_card_with_mig_instances_counts_only_through_them(amd):
    assert slots(imported(amd, f"""GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-{UUID}0)
  MIG 1g.5gb      Device  0: (UUID: MIG-{UUID}1)
  MIG 3g.20gb Device 1: (UUID: MIG-GPU-{UUID}0/12/0)
GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-{UUID}2)
""")) == [f"MIG-{UUID}1", f"MIG-GPU-{UUID}0/12/0", f"GPU-{UUID}2"]


@pytest.mark.parametrize("text, instance", [
    (f'DetectedGPUs="GPU-5368a050, MIG-GPU-{UUID}0/1/0, GPU-77777777"', f"MIG-GPU-{UUID}0/1/0"),
    (f'DetectedGPUs="MIG-GPU-{UUID}0/1/0, CUDA0, GPU-77777777"\nCUDA0DeviceUuid="{UUID}0"\n'
     'CUDA0DevicePciBusId="0000:A0:00.0"', f"MIG-GPU-{UUID}0/1/0"),
    ('DetectedGPUs="GPU-11111111, MIG-5368a050, GPU-77777777"\nGPU_11111111=[ DevicePciBusId="0000:A0:00.0"; ]\n'
     f'MIG_5368a050=[ DeviceUuid="MIG-{UUID}1"; DevicePciBusId="0000:A0:00.0"; ]', f"MIG-{UUID}1")])
def test_another_nodes_mig_parent_gets_no_slot(amd, text, instance):
    assert slots(imported(amd, text)) == [instance, "GPU-77777777"]


def test_this_nodes_mig_parent_gets_no_slot_and_fails_the_check(nvidia):
    """The file has two of the first card's three instances, and none of the second's."""
    nvidia.env.update(STANDIN_MIG)
    text = f'DetectedGPUs="{nvidia.uuid(0)}, MIG-00000000, MIG-02000000, {nvidia.uuid(1)}, {nvidia.uuid(2)}"'
    assert sorted(slot[:6] for slot in slots(imported(nvidia, text))) == [
        nvidia.pci(2)[0][:6], "MIG-00", "MIG-02", "MIG-10", "MIG-11", "MIG-12"]
    nvidia.map("[slot a]\ngpus = 0\n[slot b]\ngpus = MIG-00000000\n")
    message, = nvidia.tool("map", "--check", "/etc/slotgpu/slots.map", status=1).messages
    assert f"slots.map:2: the GPU {nvidia.pci(0)[0]} is split into MIG instances" in message


@pytest.mark.parametrize("text, expected", [
    ("NodeName=tux[3-15] AutoDetect=off Name=gpu File=/dev/nvidia[0,2-3]\nNodeName=big Name=gpu File=/dev/nvidia1",
     ["1", "0", "2"]),
    ("Name=bandwidth Type=lustre Count=4G Flags=CountOnly\nName=gpu Type=tesla  File=/dev/nvidia[0-1] COREs=0,1 # two",
     ["1", "3"]),
    ("NodeName=tux[8-11] AutoDetect=nvml", ["0", "1", "2", "3"]),
    ("Name=gpu File=/dev/nvidia2,/dev/nvidia0\nName=shard Count=4", ["0 50% 1", "0 50% 1", "1 50% 1", "1 50% 1"]),
    ("Name=gpu File=/dev/nvidia[2-3]\nName=shard Count=2 File=/dev/nvidia3", ["0", "2 50% 1", "2 50% 1"]),
])
def test_gres_conf(nvidia, text, expected):
    assert slots(imported(nvidia, text, "--node", "tux9")) == [
        nvidia.gpus[int(slot[0])]["pci"] + slot[1:] for slot in expected]


@pytest.mark.parametrize("text, words", [
    ("hello", "is not the output of condor_gpu_discovery"), ("", "nor a gres.conf"), (b"\x7fELF\0\0\1", "nor a gres"),
    ("DetectedGPUs=0", "lists no GPU"), ("No devices found.", "lists no GPU"),
    ('DetectedGPUs="CUDA0, CU', "input:1: the list of GPUs has no closing quote"),
    ('DetectedGPUs="a]b"', "does not name a GPU"),
    (f"GPU 0: A100 (UUID: GPU-{UUID}0)\nGPU 1: A100 (UUID: GPU-53", "input:2: this line has no"),
    ("Name=gpu File=/dev/nvidia[0-", "input:1: '/dev/nvidia[0-' is not a list of files"),
    ("NodeName=elsewhere Name=gpu File=/dev/nvidia0", "name another with --node"),
    ("Name=gpu MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap21", "nvidia-smi -L"),
])
def test_anything_else_names_what_was_expected(nvidia, text, words):
    result = imported(nvidia, text, status=1)
    assert result.out == "" and words in result.messages[-1]
