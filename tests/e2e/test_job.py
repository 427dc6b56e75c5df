"""`slotgpu job` on real jobs, and the ids that every command takes. test_advice.py has its rules."""
import json
import re
import shutil
from pathlib import Path

import pytest
from history import ALLOCATOR, WAITER, ask, eventually, lines, record, started
from made_up import job
from marks import as_root, launching_on_each_vendor, timed
from simnode import GIB, MIB, TOOL, finish, python


def explain(host, name, *more, **how):
    found = host.tool("job", name, "--json", *more, **how).json
    return [cause["id"] for cause in found["causes"]], found["request"], found["record"]


def history(host, *records):
    (host.directory / "past.jsonl").write_text(lines(*records))
    return "past.jsonl"


@timed
@launching_on_each_vendor
def test_the_graph_shows_when_the_job_worked(node, stack):
    burn = f"{stack.client} burn --seconds 1.5 --kernel-us 5000 --wait blocking-event"
    node.job("2,3 --job late", "sh", "-c", f"sleep 2.5; {burn}; sleep 1.5")
    causes, request, found = explain(node, "late")
    worked, untouched = found["gpus"]
    step = worked["timeline_step_seconds"]
    before, during, after = re.fullmatch("(0*)([1-9].*[1-9])(0*)", worked["timeline"]).groups()
    assert len(before) * step > 2.5 - step and len(after) * step > 1.5 - step and set(untouched["timeline"]) == {"0"}
    assert sum(map(int, during)) / 9 * step == pytest.approx(node.truth(number=2)["busy_s"], abs=0.25)
    assert "untouched" in causes and request[0].startswith(f"slotgpu run --gpus {node.pci(2)[0]} ")

    page = node.tool("job", "late", env={"LC_ALL": "C.UTF-8"})
    assert re.search(r"^ +2 .* _{6,}[▁-█][_▁-█]*[▁-█]_{2,} ", page.out, re.M)
    assert max(map(len, page.lines)) <= 80 and len(page.lines) <= 24
    assert node.tool("job", "late", env={"LC_ALL": "C"}).out.isascii()


def test_a_job_sees_its_own_limits_and_process(nvidia):
    page = nvidia.job("1 --memory 4G --weight 3 --limit 30%", "sh", "-c", f"{TOOL} job; true").out
    assert re.search(rf"1  {nvidia.pci(1)[0]} .* 25% +4.0 GiB", page)
    assert "weight 3, limited to 30%" in page and re.search(r"Process \d+: sh -c", page)
    assert "not inside a job" in nvidia.tool("job", status=2).err


def test_its_cap_is_told_from_a_full_card_and_from_a_small_one(nvidia):
    capped, large = (started(nvidia.start_job(f"0 --job {options}", *ALLOCATOR))
                     for options in ("capped --memory 2G", "large"))
    assert (ask(capped, 1000), ask(capped, 2000), ask(large, 20000)) == (0, 2, 2)
    causes, request, found = explain(nvidia, "capped")
    assert causes[0] == "cap" and request == [f"slotgpu run --gpus {nvidia.pci(0)[0]} --memory 4G -- COMMAND"]
    assert found["gpus"][0]["wanted_memory_bytes"] == found["gpus"][0]["memory_bytes"] + 2000 * MIB
    assert explain(nvidia, "large")[0][0] == "card-too-small"
    assert (ask(large, 8000), ask(started(nvidia.start_job("0 --job third", *ALLOCATOR)), 8000)) == (0, 2)
    assert explain(nvidia, "third")[0][0] == "card-full"


def test_a_wait_for_room_is_timed(nvidia):
    nvidia.policy("when_full = wait\nfull_wait = 1s")
    assert ask(started(nvidia.start_job("0", *ALLOCATOR)), 12000) == 0
    nvidia.job("0 --job patient --memory 10G", "cu-client", "alloc", 8000, status=None)
    assert 0.8 < explain(nvidia, "patient")[2]["gpus"][0]["memory_wait_seconds"] < 3


@timed
@pytest.mark.parametrize("own, neighbour, cause", [
    ("--limit 30%", None, "limit"), ("--weight 1", "--weight 2", "neighbour"), ("", "", "neighbour"),
    ("--limit 90% --weight 1", "--weight 2", "neighbour")])
def test_its_limit_is_told_from_a_neighbour(nvidia, own, neighbour, cause):
    burn = "cu-client burn --kernel-us 1000 --sync-every 20 --wait blocking-event --seconds".split()
    if neighbour is not None:
        nvidia.start_job(f"0 {neighbour}", *burn, 100, env={"RIG_JOB": "other"})
        eventually(lambda: nvidia.truth("other")["busy_s"])
    nvidia.job(f"0 --job slow {own}", *burn, 3)
    causes, _, found = explain(nvidia, "slow")
    assert causes == [cause]
    assert found["gpus"][0][f"{cause}_wait_seconds"] == pytest.approx(3 - nvidia.truth()["busy_s"], abs=0.6)


@pytest.mark.parametrize("library, variables, setting", [
    ("jax_plugins/xla_cuda12/xla_cuda_plugin.so", {}, "XLA_PYTHON_CLIENT_PREALLOCATE=false"),
    ("tensorflow/libtensorflow_framework.so.2", {}, "TF_FORCE_GPU_ALLOW_GROWTH=true"),
    ("vllm/_C.abi3.so", {}, "--gpu-memory-utilization"),
    ("jax_plugins/xla_cuda12/xla_cuda_plugin.so", {"XLA_PYTHON_CLIENT_PREALLOCATE": "False"}, None),
    ("torch/lib/libtorch.so", {}, None)])
def test_a_frameworks_pool_is_not_taken_for_a_need(nvidia, library, variables, setting):
    path = nvidia.directory / library
    path.parent.mkdir(parents=True)
    shutil.copy(next(Path("/lib").glob("*/libdl.so.2")), path)
    nvidia.job("0 --job pool", *python(f"""
        from gpuapi import *
        ctypes.CDLL("{path}")
        cuda_context(library := cuda())
        assert library.cuMemAlloc_v2(byref(c_uint64()), c_size_t({4 * GIB})) == 0"""), env=variables)
    found = nvidia.tool("job", "pool", "--json").json
    assert ("preallocation" in [cause["id"] for cause in found["causes"]]) == bool(setting)
    assert setting in found["advice"][0] and not found["request"] if setting else "--memory" in found["request"][0]


@as_root
def test_another_users_running_job_is_explained_without_its_message(nvidia):
    nvidia.job("none", "true")
    ask(started(nvidia.start_job("0 --job theirs --memory 2G", *ALLOCATOR, user=54321)), 3000)
    causes, _, found = eventually(lambda: explain(nvidia, "theirs", user=54322), lambda seen: "cap" in seen[0])
    assert found["first_message"] is None and found["uid"] == 54321


@pytest.mark.parametrize("typed, meant", [
    ("7.0", "ap1#7.0#100"), ("7", "ap1#7.0#100"), ("ap1#7.0#100", "ap1#7.0#100"), ("17.0", "ap1#17.0#100"),
    ("0000000000000002", "ap1#17.0#100"), ("4711_3", "4714"), ("4714", "4714"), ("900+1", "901")])
def test_every_command_takes_the_schedulers_id(host, typed, meant):
    past = history(host, record(1, job="ap1#7.0#100"), record(2, job="ap1#17.0#100"), record(3, job="ap1#70.0#100"),
                   job(4, job="4714", short_id="4711_3"), job(5, job="4715", short_id="4711_30"),
                   job(6, job="901", short_id="900+1"))
    assert explain(host, typed, past)[2]["job"] == meant
    assert host.tool("usage", "--json", "--job", typed, past).json["job"] == meant
    assert f"job {meant} " in host.tool("doctor", "--job", typed, status=None, env={"SLOTGPU_HISTORY": past}).out


@pytest.mark.parametrize("command", [["job"], ["usage", "--job"], ["doctor", "--job"]])
@pytest.mark.parametrize("typed, named", [("7.0", "ap1#7.0#100, ap2#7.0#200"), ("4711", "4711_3, 4711_4")])
def test_an_id_that_fits_several_jobs_is_an_error_that_names_them(host, command, typed, named):
    past = history(host, record(1, job="ap1#7.0#100"), record(2, job="ap2#7.0#200"),
                   job(3, job="4714", short_id="4711_3"), job(4, job="4715", short_id="4711_4"))
    result = host.tool(*command, typed, status=1, env={"SLOTGPU_HISTORY": past})
    assert (result.out, result.messages) == ("", [f"{typed} fits several jobs; name one of {named}"])


def test_a_name_that_a_user_gave_does_not_hide_the_schedulers_job(host):
    past = history(host, record(1, job="ap1#7.0#100"), record(2, job="7.0", user="mallory"))
    assert explain(host, "7.0", past)[2]["user"] == "alice"
    assert host.tool("usage", "--json", "--job", "7.0", past).json["user"] == "mallory"


def test_the_last_run_is_shown_on_each_of_its_nodes(host):
    later = {"job": "12", "attempt": 2, "start": "2026-11-11T10:00:00Z"}
    requeued = record(1, job="12", start="2026-11-11T09:00:00Z", wall_seconds=3600)
    past = history(host, requeued, record(2, host="a", **later), record(3, host="b", **later))
    pages = host.tool("job", "12", "--json", past).lines
    assert sorted(json.loads(line)["record"]["host"] for line in pages) == ["a", "b"]
    assert "slotgpu job 0000000000000001" in host.tool("job", "12", past).err
    past = history(host, record(1, job="12"), record(2, job="12", user="bob"))
    assert "several users" in host.tool("job", "12", past, status=1).err


def test_a_missing_job_and_a_missing_history_are_told_apart(host):
    assert "no job '5.0' in " in host.tool("job", "5.0", status=1).err
    assert "cannot read nowhere" in host.tool("job", "5.0", "nowhere", status=1).err


@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
def test_a_card_has_one_number_and_name_everywhere(make_node, vendor):
    node = make_node(**{vendor: 4})
    client = {"amd": "hip-client", "nvidia": "cu-client"}[vendor]
    card = node.tool("list", "--json").json["gpus"][2]
    refused = node.job("2 --memory 1G --job a", client, "alloc", 2000, status=None)
    assert f"GPU 2 ({card['id']})" in refused.err
    assert [node.record()["gpus"][0][field] for field in ("number", "name")] == [2, card["name"]]
    assert node.tool("usage").lines[2].split()[2] == "2"
    assert f" 2 ({card['id']})" in node.tool("usage", "--by", "gpu").out
    assert f"GPU 2  {card['id']}  {card['name']}  " in node.tool("top").out
    assert f"2  {card['id']}  {card['name']}  " in node.tool("job", "a").out
    inside, = node.job("2", TOOL, "list", "--json").json["gpus"]
    assert (inside["number"], inside["node_number"], inside["name"]) == (0, 2, card["name"])


def test_a_process_in_another_pid_namespace_has_the_pid_that_the_reader_sees(host):
    waiting = started(host.start("unshare", "--map-current-user", "--pid", "--fork", "--mount-proc", TOOL, "run",
                                 "--gpus", "opencl:pocl:0", "--job", "inside", *WAITER))
    pid = explain(host, "inside")[2]["gpus"][0]["pid"]
    assert f"PPid:\t{waiting.pid}\n" in open(f"/proc/{pid}/status").read()
    finish(waiting)
