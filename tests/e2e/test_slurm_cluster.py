"""Two Slurm nodes with slurmdbd and MariaDB, at a site that has scripts and places of its own."""
import re

import pytest
from assignments import slurm_cards
from history import eventually
from machine import BUILD
from simnode import MIB, ROOT
from slurm import Cluster, start

pytestmark = pytest.mark.needs("mariadb_client")

GRES_CONF = """NodeName=node Name=gpu File=/dev/nvidia[0-1]
NodeName=other Name=gpu File=/dev/nvidia[2-3]
Name=shard Count=8
"""


@pytest.fixture(scope="module")
def cluster(make_machine):
    machine = make_machine(nvidia=4)
    machine.write("/etc/slurm/site.sh", '#!/bin/sh\necho "$SLURM_JOB_ID $SLURM_SCRIPT_CONTEXT" >>/tmp/site.log\n',
                  0o755)
    site = "Prolog=/etc/slurm/site.sh\nEpilog=/etc/slurm/site.sh\n"
    return Cluster(machine, "--shards", 4, conf=site, gres_conf=GRES_CONF, gres="gpu:2,shard:8", database=True,
                   second_node=True)


def figures(cluster, job, nodes=1, field="AdminComment", run=0):
    """What a user's sacct shows once all nodes have reported."""
    comment = eventually(lambda: (cluster.sacct(job, field)[run:] or [[""]])[0][0],
                         lambda text: f"nodes={nodes}/" in text)
    return {"text": comment, **dict(re.findall(r"(\w+)=(\S+)", comment))}


def test_sacct_has_the_sum_over_a_jobs_nodes(cluster):
    job, output = cluster.batch("-N2 --gres=gpu:1", """
        srun sh -c 'echo $SLURMD_NODENAME $(cu-client list); cu-client alloc $((100 + 900 * SLURM_PROCID))
                    cu-client burn --seconds 0.3'""")
    cards = slurm_cards(cluster.machine)
    assert sorted(re.findall(r"^(\w+) 0 (\S+) \d+ count 1", output, re.M)) == [("node", cards[0]), ("other", cards[2])]
    records = [cluster.record(job, node) for node in ("node", "other")]
    shown = figures(cluster, job, 2)
    assert float(shown["gpu_seconds"]) == pytest.approx(sum(record["gpus"][0]["gpu_seconds"] for record in records))
    assert float(shown["gpu_seconds"]) > 0 and (shown["peak_memory_mib"], shown["nodes"]) == ("1040", "2/2")
    assert float(shown["gpu_hours_held"]) == pytest.approx(sum(r["wall_seconds"] for r in records) / 3600, abs=2e-6)


def test_the_sites_own_scripts_run_too(cluster):
    job, _ = cluster.batch("--gres=gpu:1", "true")
    log = cluster.machine.path("/tmp/site.log").read_text()
    assert re.findall(rf"^{job} (.*)", log, re.M) == ["prolog_slurmd", "epilog_slurmd"] and cluster.record(job)["end"]


def test_a_node_without_a_step_holds_its_cards_too(cluster):
    job, _ = cluster.batch("-N2 --gres=gpu:2", "sleep 1")
    record = cluster.record(job, "other")
    assert [gpu["pci"] for gpu in record["gpus"]] == slurm_cards(cluster.machine)[2:] and record["wall_seconds"] >= 1


def test_a_cap_follows_a_step_to_the_other_node(cluster):
    job, output = cluster.batch("-N2 --gres=gpu:1", "slotgpu run --job inner --memory 1G -- srun cu-client meminfo")
    assert re.findall(r"total (\d+)", output) == ["1024"] * 2
    assert [(record["job"], record["parent"]) for record in cluster.records("other")[-2:]] == [
        (job, None), ("inner", job)]


def test_shards_on_two_cards_have_a_cap_on_each(cluster):
    job, output = cluster.batch("-w node --gres=shard:5", "cu-client list; srun slotgpu run --limit 50% cu-client list")
    caps = [gpu["memory_limit_bytes"] for gpu in cluster.record(job)["gpus"]]
    assert sorted(gpu["share"] for gpu in cluster.record(job)["gpus"]) == [0.25, 1]
    assert sorted(caps) == [4096 * MIB, 16384 * MIB]
    assert [int(size) * MIB for size in re.findall(r"^\d \S+ (\d+)$", output, re.M)] == caps * 2


def test_each_task_of_an_array_has_its_own_record(cluster):
    array = cluster.submit("-w node -a 1-3 --gres=shard:1", "cu-client alloc ${SLURM_ARRAY_TASK_ID}00")
    cluster.wait()
    for task in 1, 2, 3:
        assert figures(cluster, f"{array}_{task}")["peak_memory_mib"] == f"{task}40"
        (job,), = cluster.sacct(f"{array}_{task}", "JobIDRaw")
        assert cluster.record(job)["gpus"][0]["peak_memory_bytes"] == (task * 100 + 40) * MIB


def test_each_run_of_a_requeued_job_has_its_own_record(cluster):
    job = cluster.submit("-w node --gres=gpu:1", """[ $SLURM_RESTART_COUNT ] && exec srun cu-client alloc 200
        trap 'sleep 3; exit' TERM; cu-client alloc 100; while :; do sleep 0.1; done""")
    cluster.wait_for_output(job, "ok")
    cluster.machine.run("scontrol", "requeue", job)
    eventually(lambda: cluster.show(job)["JobState"] == "PENDING")
    cluster.machine.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    cluster.wait(job)
    assert [figures(cluster, job, run=run)["peak_memory_mib"] for run in (0, 1)] == ["140", "240"]
    runs = [record for record in cluster.records() if record["job"] == job]
    assert [(run["attempt"], run["gpus"][0]["peak_memory_bytes"] >> 20) for run in runs] == [(1, 140), (2, 240)]
    for run, (elapsed,) in zip(runs, cluster.sacct(job, "ElapsedRaw")):
        assert abs(run["wall_seconds"] - int(elapsed)) <= 1


def test_each_component_of_a_heterogeneous_job_has_its_own_record(cluster):
    result = cluster.shell("srun -w node --gres=gpu:1 cu-client alloc 100 : -w other --gres=gpu:1 cu-client alloc 200")
    cluster.wait()
    first = int(re.search(r"job (\d+)", result.err)[1])
    records = cluster.record(str(first)), cluster.record(str(first + 1), "other")
    assert [([gpu["peak_memory_bytes"] >> 20 for gpu in record["gpus"]], record["degraded"]) for record in records] == [
        ([140], False), ([240], False)]
    assert figures(cluster, f"{first}+1")["peak_memory_mib"] == "240"


@pytest.mark.parametrize("theirs, field, start", [("paid by grant 7", "AdminComment", "paid by grant 7; slotgpu: "),
                                                  ('{"a":1}', "SystemComment", "slotgpu: ")])
def test_the_sites_own_comment_is_kept(cluster, theirs, field, start):
    job = cluster.submit("--hold --gres=gpu:1", "true")
    cluster.machine.run("scontrol", "update", f"JobId={job}", f"AdminComment={theirs}")
    cluster.machine.run("scontrol", "release", job)
    assert figures(cluster, job, field=field)["text"].startswith(start)
    assert cluster.sacct(job, "AdminComment")[0][0].startswith(theirs)


def test_a_ledger_cannot_write_to_another_users_job(cluster):
    job, _ = cluster.batch("-w node --gres=gpu:1", "true", user="bob")
    before = figures(cluster, job)["text"]
    cluster.shell("slotgpu run cu-client alloc 500", env={"SLURM_JOB_ID": job, "SLURM_JOB_GPUS": 0})
    cluster.shell("slotgpu collect --pause 0", user=None)
    assert figures(cluster, job)["text"] == before
    assert {record["user"] for record in cluster.records() if record["job"] == job} == {"ann", "bob"}


def test_config_keeps_what_the_site_has(cluster):
    machine = cluster.machine
    machine.write("/tmp/slurm.conf", """ClusterName=a\nSlurmctldHost=node
        Prolog=/site/a\nTaskProlog=/site/b\nPrologFlags=Serial\nGresTypes=nic\n""")
    lines = machine.tool("slurm", "config", env={"SLURM_CONF": "/tmp/slurm.conf"}).lines
    assert [line.split("=")[0] for line in lines if line[0] != "#"] == ["Prolog", "Epilog", "TaskEpilog"]
    advice = "\n".join(line for line in lines if line[0] == "#")
    assert re.search(r"end /site/b with the line: \S+/slotgpu-prolog$", advice, re.M)
    assert "PrologFlags=Serial: ,Alloc" in advice and "GresTypes=nic: ,gpu" in advice


def test_the_manuals_commands_as_they_are_written(make_machine):
    """test_slurm_nodes.py runs those for enroot."""
    machine, page = make_machine(nvidia=2), (ROOT / "docs/slurm.md").read_text()
    command, printed = re.search(r"```console\n\$ (.*?)\n(.*?)```", page, re.S).groups()
    gres, doctor, job, sacct, _ = re.findall(r"```sh\n(.*?)```", page, re.S)
    conf = machine.run("sh", "-ec", command).out
    assert conf == printed.replace("/usr/lib/slotgpu", BUILD).replace("node7", "node")
    machine.run("sh", "-ec", gres)
    start(machine, conf, machine.path("/etc/slurm/gres.conf").read_text(), re.search(r"Gres=(\S+)", conf)[1],
          database=True)
    assert "slurm-" not in machine.run("sh", "-ec", doctor).out
    machine.run("sh", "-ec", job, user="ann")
    assert "1024MiB" in machine.path("/home/ann/slurm-1.out").read_text()
    row = eventually(lambda: machine.run("sh", "-ec", sacct, user="ann").lines[-1], lambda line: "slotgpu" in line)
    assert re.findall(r"\w+=", row) == re.findall(r"\w+=", re.search(r"^4711\|.*", page, re.M)[0])


def test_with_only_a_task_prolog_collect_fills_in_sacct(make_machine):
    cluster = Cluster(make_machine(nvidia=1), only_task_prolog=True, database=True)
    job, _ = cluster.batch("--gres=gpu:1", "cu-client alloc 100")
    eventually(lambda: cluster.sacct(job, "State") == [["COMPLETED"]])
    cluster.shell("slotgpu collect; slotgpu collect", user=None)
    assert {"peak_memory_mib": "140", "nodes": "1/1"}.items() <= figures(cluster, job).items()
