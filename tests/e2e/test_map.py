"""`slotgpu map`, and maps as people save them."""
import configparser

import pytest
from simnode import ROOT, STANDIN_MIG

MAP = "/etc/slotgpu/slots.map"


def slots(node, options, **where):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string("[top]\n" + node.tool("map", *options.split(), **where).out)
    assert parser["top"]["version"] == "1"
    return {name[5:]: dict(parser[name]) for name in parser if name.startswith("slot ")}


@pytest.mark.parametrize("options, expected", [
    ("", [[0], [1], [2], [3]]),
    ("--slots 2", [[0, 1], [2, 3]]),
    ("--slots 3", [[0, 1], [2], [3]]),
    ("--numa", [[0, 1], [2, 3]]),
    ("--numa --slots 3", [[0], [1], [2, 3]]),
    ("--repeat 2", [[0], [0], [1], [1], [2], [2], [3], [3]]),
    ("--slot slot1=3,1 --slot slot2=nvidia:0", [[3, 1], [0]]),
])
def test_layouts(nvidia, options, expected):
    assert {name: slot["gpus"] for name, slot in slots(nvidia, options).items()} == {
        f"slot{i}": ", ".join(nvidia.pci(*numbers)) for i, numbers in enumerate(expected, 1)}


def test_divide_splits_memory_and_repeat_does_not(amd):
    assert slots(amd, "--divide 4")["slot16"] == {"gpus": amd.gpus[3]["pci"], "memory": "25%", "weight": "1"}
    assert slots(amd, "--repeat 4")["slot16"] == {"gpus": amd.gpus[3]["pci"], "weight": "1"}


def test_a_split_card_is_dealt_by_its_instances(nvidia):
    dealt = [slot["gpus"][:6] for slot in slots(nvidia, "", env=STANDIN_MIG).values()]
    assert sorted(dealt) == ["0000:b", "0000:c", "MIG-00", "MIG-01", "MIG-02", "MIG-10", "MIG-11", "MIG-12"]


@pytest.mark.parametrize("options, status, cause", [
    ("--slots 9", 1, "cannot make 9 slots from 4 GPUs"),
    ("--slots 1", 1, "a slot has one vendor"),
    ("--slot a=amd:0,nvidia:0", 1, "a slot has one vendor"),
    ("--slot a=GPU-5e1f", 1, "ambiguous"),
    ("--slots 0", 2, "whole number from 1"),
    ("--divide 2 --repeat 2", 2, "only one"),
])
def test_a_layout_that_cannot_be_leaves_the_old_map(make_node, options, status, cause):
    node = make_node(amd=2, nvidia=2)
    node.map("old")
    assert cause in node.tool("map", *options.split(), "-o", MAP, status=status).err
    assert [(path.name, path.read_text()) for path in node.etc.iterdir()] == [("slots.map", "old")]


def test_the_file_is_replaced_in_one_step_and_passes_its_check(amd):
    amd.map("old")
    with open(amd.etc / "slots.map") as reader:
        amd.tool("map", "--slots", "2", "-o", MAP)
        assert reader.read() == "old"
    assert amd.tool("map", "--check", MAP).lines[-1] == "ok: 2 slots"
    assert amd.tool("run", "--slot", "slot2", "hip-client", "list").listed == amd.pci(2, 3)


def test_check_names_every_slot_that_cannot_work(nvidia):
    nvidia.map("[slot a]\ngpus = 0000:99:00.0\n[slot b]\ngpus = 0\n[slot c]\ngpus = 1, 1\n")
    first, second = nvidia.tool("map", "--check", MAP, status=1).messages
    assert first.startswith(f"{MAP}:2: no GPU at 0000:99:00.0")
    assert second.startswith(f"{MAP}:6: the GPU {nvidia.gpus[1]['pci']} is named twice")


def test_a_map_from_a_windows_editor_works(nvidia):
    text = '\ufeffVersion = 1\r\n[Slot a]  # first\r\n\tGPUs\t=\t"3, 1" ; two'
    (nvidia.etc / "slots.map").write_bytes(text.encode())
    assert nvidia.tool("run", "--slot", "a", "cu-client", "list").listed == nvidia.pci(3, 1)


def test_the_examples_pass_the_check(nvidia):
    result = nvidia.tool("map", "--check", ROOT / "config/slots.map",
                         env={"SLOTGPU_CONFIG": ROOT / "config/slotgpu.conf"})
    assert result.lines[-1].startswith("ok:")


@pytest.mark.parametrize("line, advice", [("memory = 4", "write 4G"), ("limit = 1.0", "write 100%")])
def test_check_doubts_a_number_without_its_unit(nvidia, line, advice):
    nvidia.map(f"[slot a]\ngpus = 0\n{line}")
    message, = nvidia.tool("map", "--check", MAP).messages
    assert message.startswith(f"{MAP}:3: ") and message.endswith(advice)
