"""A card in exclusive-process mode cannot be divided. Here only the last of four is in it."""
import pytest
from diagnosis import doctor, library
from simnode import TESTS, TOOL

MAP = "/etc/slotgpu/slots.map"


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    driver = TESTS / "sim/driver"
    return library(tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1", """
        #include "gpus.h"
        int nvmlDeviceGetComputeMode(struct gpu **card, int *mode) { return *mode = (*card)->index == 3 ? 3 : 0, 0; }
        """, f"-I{driver}", f"-I{TESTS.parent}/shim", TESTS / "standin/mig.c", driver / "gpus.c", driver / "util.c")


@pytest.fixture
def node(nvidia, nvml):
    nvidia.env["LD_LIBRARY_PATH"] = nvml
    return nvidia


def fix(node):
    return f"nvidia-smi -i {node.gpus[3]['pci']} -c DEFAULT"


@pytest.mark.parametrize("command", [
    "condor config --divide 2", "condor config --static --repeat 3", "condor config --by-memory",
    "slurm config --shards 2"])
def test_no_configuration_divides_it(node, command):
    result = node.tool(*command.split(), status=1)
    assert result.out == "" and fix(node) in result.messages[-1]


def test_a_map_that_divides_it_is_objected_to(node):
    assert fix(node) in node.tool("map", "--divide", 2, "-o", MAP).err
    message, = node.tool("map", "--check", MAP, status=1).messages
    assert fix(node) in message
    doctor(node).finding("nvidia-exclusive-mode", fix(node), "2 slots")
    doctor(node, inside=(TOOL, "run", "--slot", "slot4", "--")).finding("nvidia-exclusive-mode", "this job")


def test_doctor_reads_the_schedulers_shares(node):
    (node.directory / "gres.conf").write_text("AutoDetect=nvml\nName=shard Count=8\n")
    doctor(node, env={"SLURM_CONF": node.directory / "slurm.conf"}).finding("nvidia-exclusive-mode", "2 shards")

    tool, env = node.directory / "condor_config_val", {"PATH": f"{node.directory}:/usr/bin:/bin"}
    tool.touch(0o755)
    tool.write_text("#!/bin/sh\necho condor_gpu_discovery -repeat -extra")
    doctor(node, env=env).finding("nvidia-exclusive-mode", "-repeat")
    tool.write_text("#!/bin/sh\necho slotgpu condor inventory -repeat 1")
    doctor(node, env=env).is_clear()


def test_it_may_be_given_whole_beside_a_divided_card(node):
    node.map("[slot a]\ngpus = 2\n[slot b]\ngpus = 2\n[slot c]\ngpus = 3\n")
    assert node.tool("map", "--check", MAP).lines[-1] == "ok: 3 slots"
    assert "SLOTGPU_CARDS" in node.tool("condor", "config", "--static").out


def test_it_may_be_divided_under_mps(node):
    (node.directory / "run/nvidia-mps").mkdir()
    (node.directory / "run/nvidia-mps/control").touch()
    assert "-divide 2" in node.tool("condor", "config", "--divide", 2).out
