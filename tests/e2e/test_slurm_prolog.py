"""How a job takes what Slurm and the task prolog tell it."""
import pytest
from marks import as_root
from simnode import STANDIN_MIG, finish


def test_shards_of_unknown_size_give_no_cap_and_the_job_is_told(nvidia):
    result = nvidia.run("cu-client", "meminfo", bare=True,
                        env={"SLURM_JOB_ID": 1, "SLURM_JOB_GPUS": 0, "SLURM_SHARDS_ON_NODE": 2})
    assert result.figures["total"] == 16384 and "shards give no cap" in result.messages[0]


def test_a_mig_instance_is_taken_from_slurms_own_variable(nvidia):
    instance = [gpu["id"] for gpu in nvidia.tool("list", "--json", env=STANDIN_MIG).json["gpus"]][-1]
    nvidia.tool("run", "true", env={"SLURM_JOB_ID": 1, "SLURM_JOB_GPUS": 5, "CUDA_VISIBLE_DEVICES": instance,
                                    **STANDIN_MIG})
    assert instance.startswith("MIG-") and [gpu["id"] for gpu in nvidia.record()["gpus"]] == [instance]


def rank(node, number, *command, **how):
    return node.start(*command, bare=True, **how, env={
        "SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0, "SLURM_STEP_GPUS": number, "SLURM_GPUS_ON_NODE": 2})


def test_amd_ranks_start_on_their_own_gpus(amd):
    script = "hip-client list; ROCR_VISIBLE_DEVICES=0,1 hip-client list"
    by_file = [gpu["pci"] for gpu in sorted(amd.gpus, key=lambda gpu: gpu["minor"])]
    ranks = [rank(amd, number, "sh", "-c", script) for number in (3, 1)]
    assert [finish(process).listed for process in ranks] == [
        [by_file[3], by_file[1], by_file[3]], [by_file[1], by_file[1], by_file[3]]]


@as_root
def test_a_rank_that_a_cgroup_confines_has_only_its_own_gpu(nvidia):
    for minor in (0, 1, 3):
        (nvidia.directory / f"fs/dev/nvidia{minor}").chmod(0o600)
    nvidia.state.mkdir()
    nvidia.state.chmod(0o1777)
    result = finish(rank(nvidia, 2, "env", "-u", "CUDA_VISIBLE_DEVICES", "cu-client", "list", user=1234))
    assert (result.listed, result.err) == (nvidia.pci(0), "")
    assert [gpu["pci"] for gpu in nvidia.record()["gpus"]] == nvidia.pci(0)


# Before 26.05 Slurm leaves the submitter's step id in a batch script.
@pytest.mark.parametrize("step_id", [0, -5, -6, 4294967290])
@pytest.mark.parametrize("own, minors", [({"SLURM_JOB_GPUS": "1,2", "SLURM_GPUS_ON_NODE": 2}, "12"), ({}, "")])
def test_a_batch_script_never_takes_its_submitters_cards(nvidia, step_id, own, minors):
    script = {"SLURM_JOB_ID": 2, "SLURM_TASK_PID": 100, "SLURM_STEP_ID": step_id, "SLURM_STEP_GPUS": 0, **own}
    by_minor = {gpu["minor"]: gpu["pci"] for gpu in nvidia.gpus}
    result = nvidia.run("cu-client", "list", bare=True, env=script, status=None)
    assert result.listed == [by_minor[minor] for minor in minors]


@pytest.mark.parametrize("step_id", [-5, 4294967290])
def test_a_batch_script_may_set_slurms_umask(nvidia, step_id):
    script = {"SLURM_JOB_ID": 2, "SLURM_TASK_PID": 100, "SLURM_STEP_ID": step_id, "SLURM_STEP_GPUS": 0,
              "SLURM_JOB_GPUS": 1, "SLURM_GPUS_ON_NODE": 1, "SLURM_UMASK": "0077"}
    result = nvidia.run("cu-client", "list", bare=True, env=script)
    assert result.listed == [gpu["pci"] for gpu in nvidia.gpus if gpu["minor"] == "1"]


def test_a_step_with_the_submitters_id_and_cards_is_not_taken_for_the_batch_script(nvidia):
    script = {"SLURM_JOB_ID": 2, "SLURM_TASK_PID": 100, "SLURM_STEP_ID": 0, "SLURM_STEP_GPUS": 1,
              "SLURM_JOB_GPUS": "1,2", "SLURM_GPUS_ON_NODE": 2}
    step = "SLURM_TASK_PID=101 SLURM_UMASK=0022 SLURM_GPUS_ON_NODE=1"
    result = nvidia.run("sh", "-c", f"cu-client list; {step} cu-client list", bare=True, env=script)
    by_minor = {gpu["minor"]: gpu["pci"] for gpu in nvidia.gpus}
    assert result.listed == [by_minor[minor] for minor in "121"]
