"""Which slot a job has: the schedulers' variables, nesting, and what happens when that fails."""
import shutil

import pytest
from marks import as_root, timed
from simnode import TOOL, finish


def seen(node, client="cu-client", **env):
    return node.run(client, "list", bare=True, env=env, status=None)


def test_htcondors_ids_give_the_slot_and_its_ad_gives_the_names(nvidia):
    ad = nvidia.directory / ".job.ad"
    ad.write_text('GlobalJobId = "pool#12.0#17"\nOwner = "ann"\nAcctGroup = "physics"\nNumShadowStarts = 2\n')
    assigned = f"{nvidia.uuid(3)[:12]}, CUDA1"
    result = seen(nvidia, _CONDOR_SLOT="slot1_2", _CONDOR_AssignedGPUs=assigned, _CONDOR_JOB_AD=ad,
                  CUDA_VISIBLE_DEVICES="3,1")
    assert result.listed == nvidia.pci(3, 1)
    record = nvidia.record()
    assert [record[key] for key in ("job", "attempt", "user", "group", "slot", "assigned_by")] == [
        "pool#12.0#17", 2, "ann", "physics", "slot1_2", f"_CONDOR_AssignedGPUs={assigned}"]


def test_htcondors_amd_ids_are_hip_indices(amd):
    result = seen(amd, "hip-client", _CONDOR_AssignedGPUs="GPU1", CUDA_VISIBLE_DEVICES="GPU1")
    assert result.listed == [gpu["pci"] for gpu in amd.gpus if gpu["index"] == "1"]


def test_the_map_gives_an_htcondor_slot_its_gpus(nvidia):
    nvidia.map("[slot slot2]\ngpus = 2")
    assert seen(nvidia, _CONDOR_SLOT="slot2").listed == nvidia.pci(2)
    assert seen(nvidia, _CONDOR_SLOT="slot2", _CONDOR_AssignedGPUs="10000").listed == []
    assert "slot9 has no GPU" in seen(nvidia, _CONDOR_SLOT="slot9").messages[0]


def test_slurms_numbers_count_device_files(nvidia):
    by_minor = {gpu["minor"]: gpu["pci"] for gpu in nvidia.gpus}
    job = {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "0,3", "CUDA_VISIBLE_DEVICES": "0,3"}
    assert seen(nvidia, **job).listed == [by_minor["0"], by_minor["3"]]
    assert seen(nvidia, **job, SLURM_STEP_GPUS=3).listed == [by_minor["3"]]
    assert seen(nvidia, SLURM_JOB_ID=8).listed == []


def test_a_slurm_step_enters_afresh_and_shares_the_jobs_record(nvidia):
    result = nvidia.run("sh", "-c", "SLURM_STEP_ID=0 SLURM_STEP_GPUS=1 cu-client list", bare=True,
                        env={"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "0,1"})
    assert result.listed == [gpu["pci"] for gpu in nvidia.gpus if gpu["minor"] == "1"]
    assert len(nvidia.record("7")["gpus"]) == 2


@timed
def test_a_job_inside_a_job_narrows_and_counts_in_both(nvidia):
    inner = [TOOL, "run", "--gpus", "1", "--job", "payload", "--"]
    nvidia.job("3,2 --job pilot", *inner, "cu-client", "burn", "--seconds", "0.3")
    pilot, payload = nvidia.record("pilot"), nvidia.record("payload")
    assert (payload["parent"], payload["gpus"][0]["pci"]) == ("pilot", nvidia.gpus[2]["pci"])
    assert pilot["gpus"][1]["gpu_seconds"] == payload["gpus"][0]["gpu_seconds"] > 0


@pytest.mark.parametrize("option", ["--gpus=2", "--gpus=0000:3b:00.0", "--slot=other"])
def test_a_job_cannot_widen_its_slot(nvidia, option):
    nvidia.map("[slot other]\ngpus = 0")
    assert "this job" in nvidia.job("3,2", TOOL, "run", option, "--", "true", status=125).messages[0]


def test_rewriting_the_map_never_changes_a_running_job(nvidia):
    nvidia.map("[slot a]\ngpus = 3")
    job = nvidia.start(TOOL, "run", "--slot", "a", "--", "sh", "-c", "echo >&2; read go; cu-client list")
    job.stderr.readline()
    nvidia.map("[slot a]\ngpus = 0")
    assert finish(job).listed == nvidia.pci(3)


def test_a_lost_card_shifts_nobody(nvidia):
    nvidia.tool("map", "-o", "/etc/slotgpu/slots.map")
    shutil.rmtree(nvidia.directory / "fs/proc/driver/nvidia/gpus" / nvidia.gpus[1]["pci"])
    assert seen(nvidia, _CONDOR_AssignedGPUs="CUDA2").listed == nvidia.pci(2)
    assert "it is gone" in nvidia.tool("run", "true", env={"_CONDOR_AssignedGPUs": "CUDA1"}, status=125).err


def test_an_unknown_slot_gives_no_gpu_and_says_why_only_when_asked(nvidia):
    nvidia.map("[slot slot1]\ngpus = 0")
    assert nvidia.run("sh", "-c", "echo fine", bare=True, env={"SLOTGPU_SLOT": "slto1"}).err == ""
    result = seen(nvidia, SLOTGPU_SLOT="slto1")
    assert (result.listed, result.messages) == (
        [], ["/etc/slotgpu/slots.map has no slot 'slto1'; did you mean 'slot1'?"])


def test_a_broken_map_spares_a_job_that_has_no_gpu(nvidia):
    nvidia.map("[slot")
    assert nvidia.tool("run", "echo", "ran", env={"SLURM_JOB_ID": 1}).lines == ["ran"]


def test_with_no_state_the_view_still_holds(nvidia):
    result = seen(nvidia, SLOTGPU_GPUS=3, SLOTGPU_STATE_DIR="/proc/none", TMPDIR="/proc/none")
    assert result.listed == nvidia.pci(3)
    assert "not recorded: cannot make /proc/none" in result.messages[0]


@as_root
def test_a_user_who_cannot_write_the_nodes_state_gets_their_own(nvidia):
    nvidia.state.mkdir(mode=0o755)
    env = {"TMPDIR": "/run"}
    nvidia.job("3 --job mine", "true", user=1234, env=env)
    assert nvidia.tool("usage", "--json", user=1234, env=env).json["job"] == "mine"
    assert (nvidia.directory / "run/slotgpu-1234").stat().st_mode & 0o777 == 0o700
