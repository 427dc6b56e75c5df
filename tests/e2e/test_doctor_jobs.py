"""`slotgpu doctor --job`, on the records of jobs that really went wrong."""
import shutil
import subprocess

import pytest
from diagnosis import device, doctor
from marks import timed
from simnode import PROGRAMS, STANDIN_MIG, python

WORK = ("cu-client", "alloc", "10")


def test_a_job_that_went_well(nvidia):
    nvidia.job("1,2 --job a", *WORK)
    seen = doctor(nvidia, "--job", "a").is_clear()
    assert (seen.layers["slot"], seen.layers["used"]) == (nvidia.pci(1, 2), nvidia.pci(1))
    assert "no record of job 'b'" in nvidia.tool("doctor", "--job", "b", status=1).messages[0]


@pytest.mark.parametrize("slot, command, name, words", [
    ("none", ["cu-client", "list"], "job-had-no-gpu", ["--gpus none"]),
    ("1", ["true"], "job-used-no-gpu", ["had 1 GPU"]),
    ("1,2", ["sh", "-c", "cu-client alloc 10; cu-client set 3"], "job-bad-index", ["(3)", "numbered 0 to 1"]),
    ("1 --memory 1G", ["cu-client", "alloc", "10", "2000"], "job-out-of-memory", ["own memory cap of 1.0 GiB"]),
])
def test_a_job_that_went_wrong(nvidia, slot, command, name, words):
    nvidia.job(f"{slot} --job a", *command, status=None)
    doctor(nvidia, "--job", "a").finding(name, "job a", *words)


def test_a_job_that_could_not_open_one_of_its_cards(amd):
    amd.job("0,1 --job a", "hip-client", "alloc", "10", without=[device(amd, 1)])
    doctor(amd, "--job", "a").finding("job-warned", f"cannot open {device(amd, 1)}")


def test_a_job_that_was_not_confined(nvidia):
    start = python("from gpuapi import *; cuda().cuInit(0)")
    nvidia.job("3 --job a", *start, env={**STANDIN_MIG, "STANDIN_DEAF": 1})
    findings = {entry["id"]: entry for entry in doctor(nvidia, "--job", "a").findings}
    assert "libcuda found a GPU" in findings["job-degraded"]["evidence"][0]


def test_an_observed_job_that_used_anothers_card(nvidia):
    nvidia.policy("mode = observe")
    nvidia.job("3 --job a", *WORK)
    doctor(nvidia, "--job", "a").finding("job-strayed", *nvidia.pci(0, 3))


@timed
def test_a_job_that_waited_for_its_limit(nvidia):
    nvidia.job("3 --job a --limit 2%", "cu-client", "burn", "--kernel-us", "20000", "--seconds", "1")
    doctor(nvidia, "--job", "a").note("job-held-back", "limit of 2% held it back")


def test_a_card_that_has_gone_since(nvidia):
    nvidia.job("1 --job a", *WORK)
    shutil.rmtree(nvidia.directory / "fs/proc/driver/nvidia/gpus" / nvidia.gpus[1]["pci"])
    doctor(nvidia, "--job", "a").finding("job-gpu-gone", *nvidia.pci(1))


@pytest.mark.needs("cudart")
def test_a_stripped_program_that_worked_gets_a_note_and_no_all_clear(nvidia):
    subprocess.run(["strip", "-o", nvidia.directory / "stripped", PROGRAMS / "bin/cuda-client"], check=True)
    for job, program in (("a", "./stripped"), ("b", "cuda-client")):
        assert nvidia.job(f"1,2 --job {job}", program, "alloc", "10").err == ""
    stripped, whole = doctor(nvidia, "--job", "a"), doctor(nvidia, "--job", "b")
    stripped.note("job-unguarded", "job a", "had 2 GPUs", "error 101")
    assert "would have gone unexplained" in stripped.json["summary"] and "no fault" not in stripped.json["summary"]
    assert whole.notes == [] and "no fault" in whole.json["summary"]
