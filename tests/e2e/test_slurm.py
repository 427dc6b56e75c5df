"""Jobs on a real Slurm node that has the generated configuration."""
import re

import pytest
import slurm
from containers import apptainer, needs_image
from machine import BUILD
from simnode import finish, listed


def start(machine, *options, gres_conf=None):
    """As the manual says."""
    return slurm.Cluster(machine, *options, gres_conf=gres_conf).machine


@pytest.fixture(scope="module")
def nvidia(make_machine):
    """Four cards, which gres.conf lists in an order of its own."""
    return start(make_machine(nvidia=4), gres_conf="Name=gpu File=/dev/nvidia3\nName=gpu File=/dev/nvidia[0-2]\n")


@pytest.fixture(scope="module")
def sharded(make_machine):
    """One AMD card in four shards."""
    return start(make_machine(amd=1), "--shards", 4)


def by_file(machine, *minors):
    return [gpu["pci"] for minor in minors for gpu in machine.gpus if gpu["minor"] == str(minor)]


def srun(machine, options, script, user="ann", **how):
    return machine.run("srun", "--quiet", *options.split(), "/bin/sh", "-c", script, user=user, **how)


def last_record(machine):
    return machine.records()[-1]


@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_a_two_gpu_job_sees_its_cards_in_the_order_of_gres_conf(nvidia, export):
    result = srun(nvidia, f"--gpus=2 --export={export}", f"CUDA_VISIBLE_DEVICES=0,1,2,3 {nvidia.client} list")
    assert result.listed == by_file(nvidia, 3, 0)


def test_a_job_that_asked_for_no_gpu_sees_none_and_keeps_its_own_preload(nvidia):
    result = srun(nvidia, "", f"echo $LD_PRELOAD; unset CUDA_VISIBLE_DEVICES; {nvidia.client} list",
                  env={"LD_PRELOAD": "libm.so.6"}, status=1)
    assert (result.lines[0], result.listed) == (f"{BUILD}/libslotgpu.so:libm.so.6", [])


def test_a_batch_script_and_its_steps_have_their_own_views_and_one_record(nvidia):
    look = f"{nvidia.client} list"
    script = f"{look}; srun -n1 --gres=gpu:1 sh -c '{look}; echo $LD_PRELOAD'; srun --gres=none {look}; true"
    job = nvidia.run("sbatch", "--wait", "--parsable", "-o", "out", "--gres=gpu:3", "--wrap", script, user="bob")
    output = nvidia.path("/home/bob/out").read_text()
    assert listed(output) == by_file(nvidia, 3, 0, 1, 3) and "count 0" in output
    assert f"\n{BUILD}/libslotgpu.so\n" in output
    record = nvidia.record(job.out.strip())
    assert (record["user"], len(record["gpus"])) == ("bob", 3)


def test_ranks_start_on_their_own_gpus_and_can_reach_their_peers(nvidia):
    script = f"echo $SLURM_PROCID $({nvidia.client} list) + $(CUDA_VISIBLE_DEVICES=0,1,2 {nvidia.client} list)"
    before = len(nvidia.records())
    ranks = [re.findall(r"0000:\S+|\+", line) for line in sorted(srun(nvidia, "-n2 --gpus-per-task=1", script).lines)]
    both = by_file(nvidia, 3, 0)
    assert ranks == [[*by_file(nvidia, 3), "+", *both], [*by_file(nvidia, 0), "+", *both]]
    assert len(nvidia.records()) == before + 1 and len(last_record(nvidia)["gpus"]) == 2


def test_a_lone_rank_that_is_bound_to_one_gpu_holds_all_four(nvidia):
    """Slurm 24.11 does not bind it."""
    script = f"echo bound $SLURM_STEP_GPUS; {nvidia.client} list; CUDA_VISIBLE_DEVICES=0,1,2,3 {nvidia.client} list"
    result, cards = srun(nvidia, "-n1 --gpus=4 --gpu-bind=single:1", script), by_file(nvidia, 3, 0, 1, 2)
    assert result.listed == cards[:result.lines[0].count(",") + 1] + cards
    record = last_record(nvidia)
    assert [gpu["pci"] for gpu in record["gpus"]] == cards and record["wall_seconds"] < 5


def test_ranks_that_are_bound_by_masks_have_their_pairs_in_slurms_order(nvidia):
    output = srun(nvidia, "-n2 --gpus=4 --gpu-bind=mask_gpu:0x3,0xc", f"echo $SLURM_PROCID $({nvidia.client} list)")
    assert [re.findall(r"0000:\S+", line) for line in sorted(output.lines)] == [
        by_file(nvidia, 3, 0), by_file(nvidia, 1, 2)]


def test_two_users_share_a_card_by_shards(sharded):
    def start_job(user, shards, duty):
        return sharded.start("srun", f"--gres=shard:{shards}", "sh", "-c", f"""
            touch /tmp/{user}-is-up
            until [ -e /tmp/ann-is-up -a -e /tmp/bob-is-up ]; do sleep 0.1; done
            hip-client alloc 3000 3000 3000 3000 3000
            hip-client burn --kernel-us 20000 --duty {duty} --seconds 3""", user=user)

    jobs = start_job("ann", 1, 15), start_job("bob", 3, 60)
    assert [finish(job).lines[:5].count("ok") for job in jobs] == [1, 4]
    ann, bob = ({record["user"]: record["gpus"][0] for record in sharded.records()}[user] for user in ("ann", "bob"))
    assert [(gpu["share"], gpu["memory_limit_bytes"] >> 20) for gpu in (ann, bob)] == [(0.25, 4096), (0.75, 12288)]
    assert 0 < ann["gpu_seconds"] < bob["gpu_seconds"]


def test_shards_give_a_weight_and_a_whole_gpu_has_no_limits(sharded):
    def limits(gres):
        return re.search(r"\+limits=([\d@]+)", srun(sharded, f"--gres={gres}", "echo $SLOTGPU_MARKER").out)[1]

    assert (limits("shard:3"), limits("gpu:1")) == ("0@750000@3@0@0", "0@0@0@0@0")


@needs_image
def test_a_contained_job_keeps_its_shards_cap(sharded):
    result = sharded.run("srun", "--gres=shard:2", *apptainer("--contain --cleanenv", "hip-client", "meminfo"),
                         user="ann")
    assert result.figures["total"] == 8192


def test_with_a_device_cgroup_the_open_cards_are_the_jobs_whatever_slurms_numbers_mean(nvidia):
    files = [nvidia.directory / f"fs/dev/nvidia{minor}" for minor in (0, 3)]
    try:
        for file in files:
            file.chmod(0o600)
        result = srun(nvidia, "--gpus=2", f"{nvidia.client} list")
    finally:
        for file in files:
            file.chmod(0o666)
    assert (sorted(result.listed), result.err) == (sorted(by_file(nvidia, 1, 2)), "")
    assert sorted(gpu["pci"] for gpu in last_record(nvidia)["gpus"]) == sorted(by_file(nvidia, 1, 2))


def submit_from_a_step(machine, options, script):
    """The output of a batch job that was submitted by a step on the first card, which stays meanwhile."""
    machine.write("/tmp/job.sh", f"#!/bin/sh\n{script}\ntrue\n")
    srun(machine, "--gres=gpu:1", f"sbatch --wait -o out {options} /tmp/job.sh")
    return machine.path("/home/ann/out").read_text()


@pytest.mark.parametrize("options, minors", [
    ("--gres=gpu:2", (0, 1)), ("--gres=gpu:1", (0,)), ("--gres=gpu:1 --export=NONE", (0,)), ("--gres=none", ())])
def test_a_job_submitted_from_a_step_has_its_own_cards(nvidia, options, minors):
    assert listed(submit_from_a_step(nvidia, options, f"{nvidia.client} list")) == by_file(nvidia, *minors)
    assert sorted(gpu["pci"] for gpu in last_record(nvidia)["gpus"]) == sorted(by_file(nvidia, *minors))


@pytest.mark.parametrize("step, minors", [("--gres=gpu:1", (0,)), ("--gres=gpu:1 --export=NONE", (0,)),
                                          ("--gres=none", ())])
def test_the_first_step_of_such_a_job_has_its_own_cards(nvidia, step, minors):
    output = submit_from_a_step(nvidia, "--gres=gpu:2", f"srun -n1 {step} {nvidia.client} list")
    assert listed(output) == by_file(nvidia, *minors)


def test_an_interactive_step_asked_for_from_a_step_has_its_own_cards(nvidia):
    inner = f"env -u SLURM_JOB_ID -u SLURM_JOBID salloc --gres=gpu:2 srun --interactive {nvidia.client} list"
    assert srun(nvidia, "--gres=gpu:1", inner).listed == by_file(nvidia, 0, 1)


def test_a_batch_script_that_copies_slurms_list_and_sets_a_preload_keeps_its_slot(nvidia):
    script = f"""export CUDA_VISIBLE_DEVICES=$SLURM_JOB_GPUS LD_PRELOAD=libm.so.6
        echo $SLURM_JOB_GPUS; env | grep ^LD_PRELOAD; {nvidia.client} list"""
    lines = submit_from_a_step(nvidia, "--gres=gpu:2", script).splitlines()
    assert lines[:2] == ["1,2", f"LD_PRELOAD={BUILD}/libslotgpu.so:libm.so.6"]
    assert listed("\n".join(lines)) == by_file(nvidia, 0, 1)
