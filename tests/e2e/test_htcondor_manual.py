"""The commands of docs/htcondor.md as they are written. Those of the other sections are run beside their subjects."""
import re

from machine import wait_for
from pool import QUICK_CRON, Pool, manual_commands, needs_sharing
from simnode import ROOT


def test_every_block_of_commands_is_in_a_test():
    tests = "".join(file.read_text() for file in ROOT.glob("tests/e2e/test_htcondor*.py"))
    headings = set(re.findall(r'manual_commands\("([\w\' ]+)"\)', tests))
    blocks = (ROOT / "docs/htcondor.md").read_text().count("```sh")
    assert sum(len(manual_commands(name)) for name in headings) == blocks


@needs_sharing
def test_a_working_node_is_set_up_observed_and_then_enforced(make_machine):
    pool = Pool(make_machine(nvidia=2))
    machine = pool.machine
    pool.configure("50-site", "use feature : GPUs\nSTARTER_UPDATE_INTERVAL = 2")
    pool.configure("95-cron", QUICK_CRON)
    observe, enforce = manual_commands("Rolling out and switching off")
    set_up, = manual_commands("HTCondor")

    def submit(ending=""):
        return pool.submit("ann", f"""
            echo $CUDA_VISIBLE_DEVICES; {machine.client} meminfo; {machine.client} alloc 12000; {ending}""",
                           "request_gpus = 1", "gpus_minimum_memory = 4GB")

    pool.start()
    before = submit().output()
    pool.follow(observe + set_up)
    pool.wait_for_slots(1, 'SlotgpuMode == "observe" && SlotgpuProblem == ""')
    observed = submit()
    assert (observed.output(), observed.file("err")) == (before, "") and "total 16384" in before

    pool.follow(enforce)
    pool.wait_for_slots(1, 'SlotgpuMode == "enforce"')
    sliver = submit("exec sleep 600")
    assert "total 4096" in sliver.wait_for("total")

    # With HTCondor's own setting, the figures would reach the queue after 15 minutes.
    wait_for("the running job's figures", lambda: "ChirpGPUsShare" in sliver.ad(), pool.logs)
    machine.run("mount", "-t", "tmpfs", "share", "/usr/share")
    machine.run("mkdir", "-p", "/usr/share/slotgpu/htcondor")
    machine.write("/usr/share/slotgpu/htcondor/gpus.cpf", (pool.source / "gpus.cpf").read_text())
    report = pool.follow(*manual_commands("What a job used")).out
    assert re.search(rf"^ *{sliver.id} +0.0 +0.25 +4096 *$", report, re.M)
    assert re.search(rf"^ *{observed.id} +ann .* 12\d\d\d node", report, re.M)
    assert "DetectedGPUs=GPU-" in pool.follow(*manual_commands("The inventory")).out
