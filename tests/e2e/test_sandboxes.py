"""Containers and sandboxes whose /proc and /sys do not match their /dev, and nodes that only look like them."""
import re
import shutil

import pytest
from diagnosis import bare_metal, device, doctor, faults
from marks import as_root, each_value_once, on

MAP = "/etc/slotgpu/slots.map"
on_both_vendors = on("hip5", "driver")


def all_but(node, *numbers):
    return [device(node, number) for number in range(4) if number not in numbers]


def slots(text):
    return re.findall(r"^gpus = (.*)", text, re.M)


def detected(node, *flags, **where):
    return re.findall(r"[\w-]+", node.tool("condor", "inventory", *flags, **where).lines[0])[1:]


def in_runtime_order(node, numbers):
    return sorted(numbers, key=lambda number: node.gpus[number]["index"])


def index_id(node, index):
    return f"{'GPU' if node.gpus[0]['vendor'] == 'amd' else 'CUDA'}{index}"


def assigned(node, stack, ids, env=None, **where):
    return node.run(stack.client, "list", bare=True, env={"_CONDOR_AssignedGPUs": ids, **(env or {})}, **where)


# ---- Some of the device files ----

@on_both_vendors
def test_a_container_offers_only_the_cards_that_were_passed_in(node):
    inside = {"without": all_but(node, 2)}
    listed = node.tool("list", "--json", **inside)
    assert [(gpu["number"], gpu["pci"]) for gpu in listed.json["gpus"]] == [(2, *node.pci(2))]
    assert [pci in line and "not passed into this container" in line
            for pci, line in zip(node.pci(0, 1, 3), listed.messages)] == [True] * 3
    assert detected(node, "-uuid", **inside) == [node.uuid(2)]
    assert re.findall(r"File=(\S+)", node.tool("slurm", "config", "--gres", **inside).out) == [device(node, 2)]
    assert "not passed" in node.tool("map", "--slot", "a=1", status=1, **inside).err

    node.tool("map", "-o", MAP, **inside)
    assert slots((node.etc / "slots.map").read_text()) == node.pci(2)
    assert node.tool("map", "--check", MAP, **inside).lines[2:] == ["ok: 1 slot"]
    assert 'SlotgpuLostGPUs = ""' in node.tool("condor", "cron", **inside).lines
    assert [note["id"] for note in doctor(node, **inside).is_clear().notes].count("map-lacks-gpu") == 0


@on_both_vendors
def test_a_job_is_told_of_a_card_that_was_not_passed_in_and_keeps_its_others(node, stack):
    result = node.job("1,2", stack.client, "list", without=all_but(node, 2))
    assert result.listed == node.pci(2)
    assert len(result.messages) == 1 and f"cannot open {device(node, 1)}: No such file" in result.messages[0]
    result = assigned(node, stack, node.uuid(1), without=all_but(node, 2), status=1)
    assert result.listed == [] and device(node, 1) in result.messages[0]


@pytest.mark.parametrize("stack, path", [("hip5", "/dev/kfd"), ("driver", "/dev/nvidiactl")], indirect=["stack"])
def test_no_card_is_offered_without_the_file_that_all_need(node, stack, path):
    result = node.tool("condor", "inventory", without=[path])
    assert result.lines == ["DetectedGPUs=0"] and path in result.messages[0]
    assert f"cannot open {path}" in node.job("2", stack.client, "list", without=[path], status=1).messages[0]


def test_nvidia_smi_is_told_of_a_card_that_was_not_passed_in(nvidia):
    message, = nvidia.job("1", "nvidia-smi", "-L", without=[device(nvidia, 1)], status=None).messages
    assert f"cannot open {device(nvidia, 1)}" in message


def test_check_objects_to_a_slot_whose_card_was_not_passed_in(nvidia):
    nvidia.tool("map", "-o", MAP)
    message, = nvidia.tool("map", "--check", MAP, without=[device(nvidia, 1)], status=1).messages
    assert nvidia.pci(1)[0] in message and device(nvidia, 1) in message


@each_value_once
@on_both_vendors
@pytest.mark.parametrize("has_map", [False, True])
def test_htcondor_in_a_container_counts_only_its_cards(node, stack, has_map):
    inside = {"without": all_but(node, 1, 2)}
    if has_map:
        node.tool("map", "-o", MAP, **inside)
    assert sorted(detected(node, "-by-index", **inside)) == [index_id(node, 0), index_id(node, 1)]
    assert [assigned(node, stack, index_id(node, index), **inside).listed[0] for index in (0, 1)] == node.pci(
        *in_runtime_order(node, [1, 2]))


@on_both_vendors
def test_a_job_in_a_container_keeps_the_nodes_indices(node, stack):
    numbers = in_runtime_order(node, range(4))[1:3]
    ids = f"{index_id(node, 1)},{index_id(node, 2)}"
    assert assigned(node, stack, ids, without=all_but(node, *numbers)).listed == node.pci(*numbers)


def test_slurms_autodetect_in_a_container_counts_only_its_cards(nvidia):
    (nvidia.directory / "gres.conf").write_text("AutoDetect=nvml\n")
    env = {"SLURM_JOB_GPUS": 0, "SLURM_CONF": nvidia.directory / "slurm.conf"}
    assert nvidia.tool("slurm", "prolog", env=env, without=all_but(nvidia, 2)).lines[-1].endswith(
        "=" + device(nvidia, 2))


def test_a_containers_cgroup_counts_and_an_administrators_does_not(nvidia):
    denied = faults(nvidia, denied=" ".join(all_but(nvidia, 2)))
    assert slots(nvidia.tool("map", env=denied).out) == nvidia.pci(2)
    assert slots(nvidia.tool("map", env={**denied, **bare_metal(nvidia)}).out) == nvidia.pci(0, 1, 2, 3)


# ---- The node itself ----

@on_both_vendors
def test_a_broken_card_is_named_and_shifts_no_other(node, stack):
    first, broken, third, _ = in_runtime_order(node, range(4))
    here = {"without": [device(node, broken)], "env": bare_metal(node)}
    listed = node.tool("list", "--json", **here)
    assert [gpu["number"] for gpu in listed.json["gpus"]] == [number for number in range(4) if number != broken]
    assert len(listed.messages) == 1 and f"{node.pci(broken)[0]} cannot be used" in listed.messages[0]
    assert sorted(detected(node, "-by-index", **here)) == [index_id(node, index) for index in (0, 2, 3)]
    assert node.uuid(broken) in detected(node, "-keep", node.uuid(broken), **here)
    assert assigned(node, stack, index_id(node, 2), **here).listed == node.pci(third)
    assert device(node, broken) in assigned(node, stack, index_id(node, 1), status=1, **here).messages[0]

    assert node.pci(broken)[0] in node.tool("map", "-o", MAP, **here).messages[0]
    assert assigned(node, stack, index_id(node, 2), **here).listed == node.pci(third)
    assert "its device file is missing" in node.tool("condor", "cron", **here).out


@as_root
@pytest.mark.parametrize("modifies, user, is_made", [(1, None, True), (0, None, False), (1, 1234, False)])
def test_a_file_that_nvidias_libraries_will_make_counts_as_there(nvidia, modifies, user, is_made):
    """Only `access` misses the file. The other user could not run the setuid helper."""
    params = nvidia.directory / "fs/proc/driver/nvidia/params"
    params.write_text(params.read_text().replace("ModifyDeviceFiles: 0", f"ModifyDeviceFiles: {modifies}"))
    env = {**faults(nvidia, unmade=device(nvidia, 1)), "SLOTGPU_GPUS": "1,2"}
    env["LD_PRELOAD"] = "/run/" + shutil.copy(env["LD_PRELOAD"], nvidia.directory / "run").rpartition("/")[2]
    result = nvidia.run("cu-client", "list", bare=True, user=user, env=env)
    assert result.listed == (nvidia.pci(1, 2) if is_made else nvidia.pci(2))
    assert ("cannot open /dev/" in result.err) != is_made


# ---- A part of /proc ----

@pytest.fixture
def gvisor(nvidia):
    shutil.rmtree(nvidia.directory / "fs/proc/driver/nvidia/gpus")
    return nvidia


def test_without_proc_files_a_bare_preload_gets_its_cards(gvisor):
    assert gvisor.run("cu-client", "list", bare=True, env={"SLOTGPU_GPUS": "3,1"}).listed == gvisor.pci(3, 1)
    gvisor.tool("map", "--slot", "a=3,1", "-o", MAP)
    for env in ({"SLOTGPU_SLOT": "a"}, {"_CONDOR_AssignedGPUs": f"{gvisor.uuid(3)},{gvisor.uuid(1)}"}):
        result = gvisor.run("cu-client", "list", bare=True, env=env)
        assert (result.listed, result.err) == (gvisor.pci(3, 1), "")
    assert "nvidia-uuid-unknown" not in str(doctor(gvisor).is_clear().notes)


def test_without_proc_files_or_a_map_only_run_knows_uuids(gvisor):
    env = {"_CONDOR_AssignedGPUs": gvisor.uuid(2)}
    assert gvisor.tool("run", "cu-client", "list", env=env).listed == gvisor.pci(2)
    assert "slotgpu map" in gvisor.run("cu-client", "list", bare=True, env=env, status=1).messages[0]
    doctor(gvisor).note("nvidia-uuid-unknown", "slotgpu map -o", *gvisor.pci(0, 3))


def test_without_proc_files_the_cards_are_those_that_were_passed_in(gvisor):
    inside = {"without": all_but(gvisor, 2)}
    assert [(gpu["number"], gpu["uuid"], gpu["name"]) for gpu in gvisor.tool("list", "--json", **inside).json[
        "gpus"]] == [(0, gvisor.uuid(2), "Simulated H100")]
    assert gvisor.run("cu-client", "list", bare=True, env={"SLOTGPU_GPUS": 0}, **inside).listed == gvisor.pci(2)


@pytest.mark.parametrize("numbers", [(0, 1, 2, 3), (1,)])
def test_slurms_job_gets_its_card_where_proc_tells_no_minor(nvidia, numbers):
    for pci in nvidia.pci(*numbers):
        path = nvidia.directory / f"fs/proc/driver/nvidia/gpus/{pci}/information"
        path.write_text(re.sub(r"Device Minor:.*\n", "", path.read_text()))
    result = nvidia.run("cu-client", "list", bare=True, env={"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "0,2"})
    assert [gpu["minor"] for pci in result.listed for gpu in nvidia.gpus if gpu["pci"] == pci] == ["0", "2"]
