"""Slurm nodes of other kinds: with MPS, with no GPU among Slurm's resources, and with containers under pyxis."""
import re
import subprocess

import pytest
from assignments import slurm_cards
from simnode import MIB, ROOT, TESTS, listed
from slurm import PROLOG, Cluster

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/slurm.md").read_text(), re.S)


@pytest.mark.parametrize("only_task_prolog", [False, True])
def test_a_part_of_mps_is_a_share_and_no_cap(make_machine, only_task_prolog):
    cluster = Cluster(make_machine(nvidia=2), conf="GresTypes=gpu,mps\n", gres="gpu:2,mps:200",
                      gres_conf="Name=gpu File=/dev/nvidia[0-1]\nName=mps Count=200\n",
                      only_task_prolog=only_task_prolog)
    job, output = cluster.batch("--gres=mps:25", "cu-client meminfo; srun cu-client meminfo")
    assert re.findall(r"total (\d+)", output) == ["16384"] * 2
    assert [(gpu["share"], gpu["memory_limit_bytes"]) for gpu in cluster.record(job)["gpus"]] == [(0.25, None)]
    job, _ = cluster.batch("--gres=gpu:1", "true", env={"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": 10})
    assert cluster.record(job)["gpus"][0]["share"] == 1


@pytest.mark.parametrize("only_task_prolog", [False, True])
def test_where_slurm_gives_out_no_gpu_a_job_has_those_that_it_may_open(make_machine, only_task_prolog):
    cluster = Cluster(make_machine(nvidia=3), gres="", gres_conf="", only_task_prolog=only_task_prolog)
    machine = cluster.machine
    (machine.directory / f"fs/dev/nvidia{machine.gpus[1]['minor']}").chmod(0o600)
    for options, share in ("--exclusive", 1), ("", 0):
        job, output = cluster.batch(options, "cu-client list; srun cu-client list; slotgpu run --gpus 1 cu-client list")
        assert listed(output) == machine.pci(0, 2, 0, 2, 2)
        assert [gpu["share"] for gpu in cluster.record(job)["gpus"]] == [share] * 2


def test_a_site_keeps_its_files_elsewhere(make_machine):
    machine = make_machine(nvidia=1)
    machine.write("/etc/slurm/site.conf", "guard = fold\n")
    machine.write("/etc/slurm/slotgpu.sh",
                  f"#!/bin/sh\nexec {PROLOG} --config /etc/slurm/site.conf --state-dir /var/state\n", 0o755)
    machine.env["SLOTGPU_STATE_DIR"] = "/var/state"
    cluster = Cluster(machine, "--shards", 4, only_task_prolog=True, conf="".join(
        f"{key}=/etc/slurm/slotgpu.sh\n" for key in ("Prolog", "Epilog", "TaskProlog")))

    # The site's shell then runs with the submitter's preload and shards.
    cluster.shell("""srun --gres=shard:1 env SLOTGPU_STATE_DIR=/home/ann/mine \\
                     sbatch -o child.out --gres=gpu:1 --wrap 'cu-client set 5; cu-client meminfo'""")
    cluster.wait()
    assert "total 16384" in cluster.output("child") and not machine.path("/home/ann/mine").exists()
    assert [(record["guarded_calls"], record["gpus"][0]["share"]) for record in cluster.records()] == [
        (0, 0.25), (1, 1)]
    assert not list(machine.path("/run/slotgpu").iterdir())


# ---- pyxis and enroot ----

def add_pyxis(machine):
    major, minor, patch = map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", machine.run("slurmd", "-V").out).groups())
    if (major, minor, patch) < (24, 11, 7):
        pytest.skip("this Slurm runs no TaskProlog in an image that lacks slurmstepd's libraries")
    subprocess.run(["cc", "-D_GNU_SOURCE", f"-DSLURM_RELEASE={major << 16 | minor << 8}", "-shared", "-fPIC", "-o",
                    machine.path("/etc/slurm/pyxis.so"), TESTS / "standin/pyxis.c"], check=True)
    machine.write("/etc/slurm/plugstack.conf", "required /etc/slurm/pyxis.so\n")
    machine.write("/etc/slurm/enroot-start", (TESTS / "standin/enroot-start").read_text(), 0o755)
    machine.run("mkdir", "-p", "/etc/enroot/hooks.d")
    return machine


# The image has glibc 2.17, under which none of our programs runs.
IN_CONTAINER = "srun --export=ALL,CONTAINER_START=/etc/slurm/enroot-start --chdir=/ {} /bin/sh -c '{}'"
IMAGE_SET_UP = ". /.singularity.d/env/90-environment.sh; [ ! -e /usr ] &&"


@pytest.mark.parametrize("only_task_prolog", [False, True])
def test_a_step_in_a_container_has_its_view_its_cap_and_its_record(make_machine, only_task_prolog):
    cluster = Cluster(add_pyxis(make_machine(nvidia=2)), "--shards", 4, only_task_prolog=only_task_prolog,
                      gres_conf="Name=gpu File=/dev/nvidia[1,0]\nName=shard Count=8\n")
    script = f"{IMAGE_SET_UP} CUDA_VISIBLE_DEVICES=0,1 cu-client list; cu-client alloc 3000 3000; true"
    assert "TaskProlog failed" in cluster.shell(IN_CONTAINER.format("--gres=shard:1", script), status=None).err

    cluster.shell(next(block for block in BLOCKS if "--enroot" in block), user=None)
    for command in (IN_CONTAINER.format("--gres=shard:1", script),
                    "sbatch --parsable -o out --gres=shard:2 "
                    f"--wrap \"{IN_CONTAINER.format('--gres=shard:1', script)}\""):
        cluster.wait()
        before = len(cluster.records())
        output = cluster.shell(command).out
        cluster.wait()
        output = cluster.machine.path("/home/ann/out").read_text() if "sbatch" in command else output
        assert listed(output) == slurm_cards(cluster.machine)[1:]
        assert re.findall(r"^(?:ok|2)$", output, re.M) == ["ok", "2"]
        job, = (record for record in cluster.records()[before:] if not record["parent"])
        assert (job["user"], job["degraded"], job["gpus"][0]["peak_memory_bytes"]) == ("ann", False, 3040 * MIB)
