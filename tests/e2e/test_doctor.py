"""`slotgpu doctor`: healthy nodes, and faults in the driver, the device files, the slot and the variables."""
import re
import shutil

import pytest
from diagnosis import DOCUMENTED, after, bare_metal, device, doctor, faults, job, library, set_target
from marks import as_root
from simnode import MAIN, POCL, ROOT, SHIM, STANDIN_MIG, STANDIN_OPENCL, TESTS, TOOL

NOBODY = 65534


def test_every_finding_is_documented_and_tested():
    source = "".join(path.read_text() for path in (ROOT / "tools/doctor").glob("*.c"))
    tests = "".join(path.read_text() for path in TESTS.glob("e2e/test_*.py"))
    raised = set(re.findall(r'sg_diagnose\([^";]*"([a-z-]+)"', source))
    assert raised == DOCUMENTED
    assert {name for name in raised if f'"{name}"' not in tests} == set()


# ---- Healthy nodes ----

@pytest.mark.needs("opencl")
def test_a_healthy_node_shows_every_gpu_in_every_layer(make_node):
    node = make_node(amd=4, nvidia=4)
    seen = doctor(node, env=STANDIN_OPENCL).is_clear()
    of = {vendor: [gpu["pci"] for gpu in sorted(node.gpus, key=lambda gpu: gpu["index"]) if gpu["vendor"] == vendor]
          for vendor in ("amd", "nvidia")}
    assert seen.json["version"] == 1 and seen.notes == []
    assert seen.layers["kernel driver"] == seen.layers["device files"] == node.pci(*range(8))
    assert (seen.layers["CUDA"], seen.layers["NVML"], seen.layers["HIP"]) == (of["nvidia"], of["nvidia"], of["amd"])
    assert sorted(seen.layers["OpenCL"]) == node.pci(*range(8))
    assert seen.details["trial slot"] == "the hooks work in CUDA, NVML, OpenCL, HIP"
    assert not node.state.exists()


def test_the_all_clear_is_short(nvidia):
    lines = nvidia.tool("doctor").lines
    assert lines[-1] == "ok: no fault found" and len(lines) < 10


def test_a_node_with_no_gpu_gets_one_line(make_node):
    assert make_node().tool("doctor").lines == ["ok: this node has no GPU"]


@pytest.mark.parametrize("stack", ["hip6", "driver"], indirect=True)
def test_a_healthy_job_shows_its_slot_and_leaves_its_record_alone(node, stack):
    inside = (*job("3,1", "--guard", "abort", "--memory", "25%"), "env", "CUDA_VISIBLE_DEVICES=1,0,5")
    seen = doctor(node, inside=inside).is_clear()
    assert seen.layers["slot"] == node.pci(3, 1)
    assert seen.layers["CUDA_VISIBLE_DEVICES=1,0,5"] == node.pci(1, 3)
    assert seen.layers["HIP" if stack.vendor == "amd" else "CUDA"] == node.pci(1, 3)
    assert (node.record()["guarded_calls"], node.record()["first_message"]) == (0, None)


def test_hip_7_and_amds_opencl_are_healthy_through_their_own_loader(make_node):
    node = make_node(amd=4, hip=7)
    seen = doctor(node, inside=(*job("3,1"), TESTS / "sim/with-hip7")).is_clear()
    assert seen.layers["HIP"] == seen.layers["OpenCL"] == node.pci(3, 1)
    assert (seen.details["trial slot"], seen.notes) == ("the hooks work in HIP, OpenCL", [])


def test_it_can_be_the_first_process_under_a_bare_preload(amd):
    seen = doctor(amd, bare=True, env={"_CONDOR_AssignedGPUs": "GPU1", "CUDA_VISIBLE_DEVICES": "GPU1"}).is_clear()
    assert seen.layers["HIP"] == [gpu["pci"] for gpu in amd.gpus if gpu["index"] == "1"]


@pytest.mark.parametrize("slot", [None, "MIG-11"])
def test_split_cards_are_healthy(nvidia, slot):
    seen = doctor(nvidia, inside=job(slot) if slot else (), env=STANDIN_MIG).is_clear()
    assert seen.details["trial slot"] == "the hooks work in CUDA, NVML"


@pytest.mark.parametrize("stack", ["hip5", "driver"], indirect=True)
def test_a_cgroup_that_hides_other_jobs_cards_is_healthy(node):
    denied = faults(node, denied=" ".join(device(node, number) for number in (0, 1, 3)))
    slurm = {"SLURM_JOB_ID": 7, "CUDA_VISIBLE_DEVICES": 0, "SLURM_JOB_GPUS": sorted(
        int(gpu["minor"]) for gpu in node.gpus).index(int(node.gpus[2]["minor"]))}
    assert doctor(node, env={**denied, **slurm}).is_clear().layers["device files"] == node.pci(2)
    doctor(node, env=denied).note("device-denied", device(node, 3))


def test_a_scheduler_whose_numbers_we_would_misread_is_believed(nvidia):
    denied = faults(nvidia, denied=" ".join(device(nvidia, number) for number in (0, 1, 3)))
    assert doctor(nvidia, env={**denied, "_CONDOR_AssignedGPUs": "CUDA0"}).is_clear().layers["CUDA"] == nvidia.pci(2)


@pytest.mark.needs("opencl")
def test_devices_that_only_opencl_knows_are_healthy(make_node, nvidia):
    seen = doctor(make_node(), inside=job("opencl:pocl:2,opencl:pocl:1"), env=POCL).is_clear()
    assert seen.layers["slot"] == seen.layers["OpenCL"] == ["opencl:pocl:2", "opencl:pocl:1"]
    seen = doctor(nvidia, env={**STANDIN_OPENCL, "STANDIN_IDENTITY": "none"}).is_clear()
    assert seen.details["trial slot"] == "the hooks work in CUDA, NVML, OpenCL"


def test_a_processors_own_graphics_need_not_work(make_node):
    node = make_node(amd=1, nvidia=1)
    set_target(node, 0, 100306)
    assert doctor(node, without=["/dev/kfd"]).is_clear().notes == []


def test_a_variable_for_one_vendor_is_not_held_against_the_other(make_node):
    node = make_node(amd=1, nvidia=1)
    assert doctor(node, env={"CUDA_VISIBLE_DEVICES": node.uuid(1)}).is_clear().layers["CUDA"] == node.pci(1)
    doctor(node, env={"CUDA_VISIBLE_DEVICES": "5"}).finding("variable-unknown-gpu")


@pytest.mark.parametrize("words", [["x"], ["--job", ""], ["--imag"], ["--probe", "1"]])
def test_a_wrong_call_is_refused(host, words):
    assert host.tool("doctor", *words, status=2).messages


# ---- The kernel's driver ----

def add_card(node, vendor, kind, driver=None):
    card = node.directory / "fs/sys/bus/pci/devices/0000:e1:00.0"
    card.mkdir()
    (card / "vendor").write_text(f"{vendor}\n")
    (card / "class").write_text(f"{kind}\n")
    if driver:
        (card / "driver").symlink_to(f"../../drivers/{driver}")


@pytest.mark.parametrize("vendor, kind, driver, name, words", [
    ("0x10de", "0x030200", None, "driver-not-loaded", "modprobe nvidia"),
    ("0x1002", "0x120000", None, "driver-not-loaded", "modprobe amdgpu"),
    ("0x10de", "0x030200", "nouveau", "driver-wrong", "blacklist nouveau"),
])
def test_a_card_without_its_driver(make_node, vendor, kind, driver, name, words):
    node = make_node()
    add_card(node, vendor, kind, driver)
    doctor(node).finding(name, "0000:e1:00.0", words)


def test_a_card_that_the_driver_did_not_start(amd):
    add_card(amd, "0x1002", "0x038000", "amdgpu")
    doctor(amd).finding("driver-lacks-gpu", "0000:e1:00.0")


@pytest.mark.parametrize("kind, driver, name", [
    ("0x030000", "nouveau", "driver-wrong"), ("0x030200", "vfio-pci", "gpu-set-aside")])
def test_a_card_for_the_screen_or_for_a_guest_is_only_noted(make_node, kind, driver, name):
    node = make_node()
    add_card(node, "0x10de", kind, driver)
    doctor(node).note(name, driver)


@pytest.mark.parametrize("name", ["generation_id", "system_properties"])
def test_an_incomplete_topology(amd, name):
    (amd.directory / "fs/sys/devices/virtual/kfd/kfd/topology" / name).unlink()
    seen = doctor(amd)
    seen.finding("amd-topology-incomplete", name)
    assert seen.layers["HIP"] == []


# ---- Device files ----

@pytest.mark.parametrize("stack, path, fix", [
    ("hip5", "/dev/kfd", "APPTAINER_BIND=/dev/kfd,"), ("hip5", "/dev/dri", "--device /dev/dri/renderD134"),
    ("driver", "/dev/nvidiactl", "--gpus all")], indirect=["stack"])
def test_a_container_without_the_device_files(node, path, fix):
    seen = doctor(node, without=[path])
    seen.finding("device-not-passed", path, fix)
    assert (len(seen.layers["kernel driver"]), seen.layers["device files"]) == (4, [])


def test_a_container_may_have_some_of_the_cards_unless_its_slot_has_another(amd):
    doctor(amd, without=[device(amd, 1)]).note("device-not-passed", device(amd, 1))
    doctor(amd, inside=job("0"), without=[device(amd, 1)]).is_clear()
    doctor(amd, inside=job("0,1"), without=[device(amd, 1)]).finding("device-not-passed", device(amd, 1))


@pytest.mark.parametrize("stack, fix", [("hip5", "udevadm"), ("driver", "nvidia-smi")], indirect=["stack"])
def test_a_node_that_lacks_a_device_file(node, fix):
    doctor(node, without=[device(node, 1)], env=bare_metal(node)).finding("device-missing", device(node, 1), fix)


def test_a_missing_uvm_file_matters_only_when_cuda_fails(nvidia):
    doctor(nvidia, without=["/dev/nvidia-uvm"]).finding("nvidia-uvm-missing", "999", "nvidia-modprobe -u")
    doctor(nvidia, without=["/dev/nvidia-uvm"], env=STANDIN_MIG).is_clear()


def test_a_cgroup_that_denies_the_jobs_own_card(nvidia):
    doctor(nvidia, inside=job("1,2"), env=faults(nvidia, denied=device(nvidia, 2))).finding(
        "device-denied", device(nvidia, 2))


@as_root
def test_one_forbidden_render_node_hides_all_gpus(amd):
    closed = amd.directory / f"fs{device(amd, 2)}"
    shutil.chown(closed, group="video")
    closed.chmod(0o660)
    seen = doctor(amd, user=NOBODY)
    seen.finding("device-permission", device(amd, 2), "sudo usermod -aG video nobody")
    assert seen.layers["device files"] == seen.layers["HIP"] == []


# ---- The site's files, and the slot ----

def test_a_wrong_policy(nvidia):
    nvidia.policy("gaurd = fold")
    doctor(nvidia).finding("policy-invalid", "slotgpu.conf:1", "guard")
    nvidia.policy("mode = observe")
    doctor(nvidia).note("policy-not-enforcing", "observe")
    doctor(nvidia, env={"SLOTGPU_CONFIG": "/etc/typo.conf"}).finding("policy-missing", "/etc/typo.conf")


def test_the_map_is_compared_with_the_hardware(nvidia):
    good = nvidia.tool("map").out
    nvidia.map(good)
    assert doctor(nvidia).is_clear().notes == []
    nvidia.map(good.replace(nvidia.gpus[2]["pci"], "0000:99:00.0"))
    doctor(nvidia).finding("map-mismatch", "0000:99:00.0")
    nvidia.map(f"[gpu {nvidia.gpus[0]['pci']}]\n[slot a]\ngpus = 0\n")
    doctor(nvidia).note("map-lacks-gpu", *nvidia.pci(1, 2, 3))
    nvidia.map("[slot a]\nweight = heavy\n")
    doctor(nvidia).finding("map-invalid", "slots.map:2")


@as_root
def test_a_state_directory_that_users_cannot_write(nvidia):
    nvidia.state.parent.chmod(0o755)
    doctor(nvidia, user=NOBODY).note("state-unwritable", "cannot make /run/slotgpu")
    nvidia.state.mkdir(mode=0o755)
    for user in (None, NOBODY):
        doctor(nvidia, user=user).finding("state-unwritable", "sudo install -d -m 1777 /run/slotgpu")
    nvidia.state.chmod(0o1777)
    doctor(nvidia, user=NOBODY).is_clear()


def test_a_job_that_asked_for_no_gpu(nvidia):
    seen = doctor(nvidia, bare=True, env={"_CONDOR_AssignedGPUs": "10000", "CUDA_VISIBLE_DEVICES": "10000"})
    seen.finding("slot-empty", "_CONDOR_AssignedGPUs=10000", "request_gpus")
    assert (len(seen.layers["device files"]), seen.layers["slot"], seen.layers["CUDA"]) == (4, [], [])


def test_a_slot_that_cannot_be_resolved(nvidia):
    nvidia.map("[slot big]\ngpus = 0\n")
    doctor(nvidia, bare=True, env={"SLOTGPU_SLOT": "bog"}).finding("slot-unknown", "did you mean 'big'")


def test_an_environment_from_another_node(nvidia, amd):
    marker = nvidia.job("2", "printenv", "SLOTGPU_MARKER").lines[0]
    marker = re.sub(r"\+ledger=[^+]*", "", marker)
    doctor(amd, bare=True, env={"SLOTGPU_MARKER": marker}).finding("slot-gpu-gone", nvidia.gpus[2]["pci"])
    doctor(amd, bare=True, env={"SLOTGPU_MARKER": marker[:30]}).finding("marker-damaged")


def test_a_job_that_lost_the_preload_gets_it_back(nvidia):
    lose = (*job("2"), "busybox", "sh", "-c", 'LD_PRELOAD=${LD_PRELOAD#*:} exec "$@"', "sh")  # a static shell
    fix = doctor(nvidia, inside=lose).finding("shim-not-loaded", SHIM)
    assert doctor(nvidia, inside=(*lose, *after(fix))).is_clear().layers["NVML"] == nvidia.pci(2)


def test_a_ledger_that_is_out_of_reach(nvidia):
    hide = (*job("2"), "sh", "-c", 'mv /run/slotgpu /run/hidden; exec "$@"', "sh")
    doctor(nvidia, inside=hide).finding("ledger-unreachable", "APPTAINER_BIND=/run/slotgpu")


@pytest.mark.parametrize("inside", [(), job("3")])
def test_hooks_that_miss_are_caught(nvidia, inside):
    seen = doctor(nvidia, inside=inside, env={**STANDIN_MIG, "STANDIN_DEAF": 1})
    seen.finding("shim-hooks-missed", "CUDA", "libcuda found a GPU")


def test_a_library_without_hooks_is_caught_on_a_node_with_one_gpu(make_node):
    node = make_node(nvidia=1)
    shutil.copy(TOOL, node.directory)
    shutil.copy(MAIN, node.directory)
    copy = ("sh", "-c", 'shift; exec ./slotgpu "$@"', "sh")
    doctor(node, inside=copy).finding("shim-unusable", "libslotgpu.so")
    library(node.directory / "libslotgpu.so")
    findings = doctor(node, inside=copy).findings
    assert [(entry["id"], "whole size" in entry["evidence"][0]) for entry in findings] == [
        ("shim-hooks-missed", True)] * 2


# ---- Variables ----

@pytest.mark.parametrize("stack, variables, name, indices", [
    ("hip5", {"CUDA_VISIBLE_DEVICES": "GPU1"}, "variable-scheduler-name", [1]),
    ("hip5", {"ROCR_VISIBLE_DEVICES": "3", "HIP_VISIBLE_DEVICES": "3"}, "variable-stacked", [3]),
    ("hip5", {"ROCR_VISIBLE_DEVICES": "1,,2"}, "variable-malformed", [1, 2]),
    ("hip6", {"HIP_VISIBLE_DEVICES": ""}, "variable-hides-all", [0, 1, 2, 3]),
    ("hip5", {"HIP_VISIBLE_DEVICES": "GPU-9d3f5a7c10e4b621"}, "variable-refused", [0, 1, 2, 3]),
    ("driver", {"CUDA_VISIBLE_DEVICES": "0,1,0"}, "variable-malformed", [0, 1]),
    ("driver", {"CUDA_VISIBLE_DEVICES": "2,9,1"}, "variable-unknown-gpu", [2]),
    ("driver", {"CUDA_VISIBLE_DEVICES": "GPU-5e1f"}, "variable-ambiguous-uuid", [0, 1, 2, 3]),
    ("driver", {"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, "variable-hides-all", [0, 1, 2, 3]),
    ("driver", {"CUDA_DEVICE_ORDER": "PCI"}, "nvidia-device-order", [0, 1, 2, 3]),
], indirect=["stack"])
def test_a_bad_variable_is_named_and_its_fix_works(node, stack, variables, name, indices):
    fix = doctor(node, env=variables).finding(name, *variables)
    by_index = {int(gpu["index"]): gpu["pci"] for gpu in node.gpus}
    assert node.run(*after(fix), stack.client, "list", env=variables).listed == [by_index[i] for i in indices]


def test_host_numbers_in_a_cgroup_or_a_slot(nvidia):
    env = {**faults(nvidia, denied=f"{device(nvidia, 0)} {device(nvidia, 1)}"), "CUDA_VISIBLE_DEVICES": "3"}
    fix = doctor(nvidia, env=env).finding("variable-host-numbers")
    assert nvidia.run(*after(fix), "cu-client", "list", env=env).listed == nvidia.pci(3)

    inside = (*job("3,2"), "env", "CUDA_VISIBLE_DEVICES=2")
    fix = doctor(nvidia, inside=inside).finding("variable-host-numbers")
    assert nvidia.run(*inside, *after(fix), "cu-client", "list").listed == nvidia.pci(2)


def test_the_text_shows_the_layer_that_lost_the_gpus(nvidia):
    lines = nvidia.tool("doctor", status=1, env={"CUDA_VISIBLE_DEVICES": "7\n\x1b[2J"}).lines
    assert [re.split(r"  +", line)[:2] for line in lines[1:5]] == [
        ["kernel driver", "4"], ["device files", "4"], ["CUDA_VISIBLE_DEVICES=7??[2J", "0"], ["CUDA", "0"]]
    assert lines[-4:] == ["  fix:", "    unset CUDA_VISIBLE_DEVICES", "", "1 finding"]
