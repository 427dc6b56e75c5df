"""The policy's modes, for everyone and for named users."""
import os

import pytest
from diagnosis import doctor
from marks import as_root, on_each_vendor, timed
from simnode import python


@timed
@on_each_vendor
def test_observe_changes_nothing_and_records_what_would_be_refused(node, stack):
    node.policy("mode = observe")
    assert node.job("3", stack.client, "list") == node.run(stack.client, "list")
    foreign = node.gpus[1]
    result = node.job("3 --job stray", stack.client, "burn", "--device", foreign["index"], "--seconds", "0.3")
    record = node.record("stray")
    assert result.messages == []
    assert (record["mode"], record["guarded_calls"] > 0) == ("observe", True)
    assert [(gpu["pci"], gpu["share"], gpu["gpu_seconds"] > 0) for gpu in record["gpus"]] == [
        (node.gpus[3]["pci"], 1, False), (foreign["pci"], 0, True)]


def test_observe_runs_a_job_whose_slot_is_wrong(nvidia):
    nvidia.policy("mode = observe")
    assert len(nvidia.job("17", "cu-client", "list").listed) == 4
    assert "no GPU 17" in nvidia.record()["first_message"]


def test_off_does_nothing(nvidia):
    nvidia.policy("mode = off")
    assert len(nvidia.job("3", "cu-client", "list").listed) == 4
    assert len(nvidia.run("cu-client", "list", bare=True, env={"SLOTGPU_GPUS": 3}).listed) == 4
    assert nvidia.records() == []


def test_a_section_applies_to_the_user_that_the_scheduler_names(nvidia):
    nvidia.policy("mode = off\n[user ann, bob]\nmode = enforce\n")
    job = {"SLURM_JOB_ID": 1, "SLURM_JOB_GPUS": 0}
    assert [len(nvidia.run("cu-client", "list", bare=True, env={**job, "SLURM_JOB_USER": user}).listed)
            for user in ("bob", "eve")] == [1, 4]


@as_root
def test_a_section_applies_to_a_unix_user(nvidia):
    nvidia.policy("[user 1234]\nmode = off\n[user nobody]\nmode = observe\n")
    assert [len(nvidia.job("3", "cu-client", "list", user=uid).listed) for uid in (1234, 65534, 1235)] == [4, 4, 1]


def test_the_policy_sets_the_guard_and_an_option_overrides_it(nvidia):
    nvidia.policy("guard = fold")
    assert nvidia.job("3", "cu-client", "set", "2").lines == ["0"]
    assert nvidia.job("3 --guard error", "cu-client", "set", "2", status=1).lines == ["101"]


def test_a_wrong_policy_stops_run_and_names_the_line(nvidia):
    nvidia.policy("# site\ngaurd = fold\n")
    message, = nvidia.job("3", "true", status=125).messages
    assert message.startswith("/etc/slotgpu/slotgpu.conf:2: unknown key 'gaurd'; did you mean 'guard'?")


@pytest.mark.parametrize("text, encoding", [
    *((text, "utf-8") for text in (
        "gaurd = fold\nmode = observe", "guard = flod\nmode = off", "mode = observe\nguard", "version = 2\nmode = off",
        "summary = 'on\nmode = observe", "[general]\nmode = observe", "mode = enforce\nmode = observe", "mode: off",
        "mode = observe\n[usr ann]\nmode = enforce", "turns = no\n[user bob]\nmode = off", "[user bob\nmode = off",
        "\0\nmode = observe")),
    ("résumé = on\nmode = observe", "cp1252"), ("mode = observe\r\n", "utf-16")])
def test_a_mistake_beside_observe_or_off_harms_no_job(nvidia, text, encoding):
    (nvidia.etc / "slotgpu.conf").write_text(text, encoding=encoding)
    job = {"SLURM_JOB_ID": 1, "SLURM_JOB_GPUS": 0, "SLURM_JOB_USER": "bob"}
    for result in (nvidia.tool("run", "cu-client", "list", env=job),
                   nvidia.run("cu-client", "list", bare=True, env=job)):
        assert (len(result.listed), result.err) == (4, "")


def test_an_observed_job_keeps_its_record_in_spite_of_a_mistake_that_doctor_shows(nvidia):
    nvidia.policy("gaurd = fold\nturns = no\nmode = observe")
    nvidia.job("3", "true")
    assert [(gpu["pci"], gpu["share"]) for gpu in nvidia.record()["gpus"]] == [(*nvidia.pci(3), 1)]
    doctor(nvidia).finding("policy-invalid", "slotgpu.conf:1: unknown key 'gaurd'", "once it has mode = enforce")


@pytest.mark.parametrize("text", ["[usr ann]\nmode = off", "user ann]\nmode = off", "[user ann]\nmode: off",
                                  "gaurd = fold\n# mode = off"])
def test_a_mistake_does_not_spread_another_users_mode(nvidia, text):
    nvidia.policy(text)
    assert "slotgpu.conf:" in nvidia.job("3", "true", status=125).err


def test_the_summary_ends_a_gpu_job_and_keeps_its_status(nvidia):
    nvidia.policy("summary = on")
    line, = nvidia.job("0,1 --memory 4G", "sh", "-c", "cu-client alloc 1000; exit 3", status=3).messages
    assert "2 GPUs" in line and "4096 MiB" in line
    assert nvidia.job("none", "true").err == ""


@pytest.mark.parametrize("setting, nodes", [("on", [1]), ("off", [0, 1])])
def test_local_cpus_keeps_a_job_beside_its_gpus(nvidia, setting, nodes):
    nvidia.policy(f"local_cpus = {setting}")
    cpus = {int(link.name[3:]) for node in nodes
            for link in nvidia.directory.glob(f"fs/sys/devices/system/node/node{node}/cpu[0-9]*")}
    seen = nvidia.job("3", *python("import os; print(sorted(os.sched_getaffinity(0)))")).json
    assert seen == sorted(cpus & os.sched_getaffinity(0) or os.sched_getaffinity(0))
