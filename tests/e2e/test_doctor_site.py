"""`slotgpu doctor` meets the site's files and its state directory as a user's job would."""
import shutil
import subprocess

import pytest
from diagnosis import DOCTOR, Diagnosis, doctor
from marks import as_root
from simnode import MAIN, SHIM, TOOL, Result, clean_environment

pytestmark = as_root

ACCOUNTS = {"root": 0, "scheduler": 999, "user": 1234}


def with_tmpfs(node, options, uid, then, *command):
    """Runs the command with a tmpfs over the state directory."""
    node.state.mkdir(exist_ok=True)
    script = f'mount -t tmpfs -o {options} none "$0" && (cd "$0" && {then}) 2>/dev/null; exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, node.state, *map(str, node.prefix(user=uid)), *command]
    done = subprocess.run(command, cwd=node.directory, env=clean_environment(node.env), capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


def after_mounting(node, options, uid, then="true"):
    return Diagnosis(with_tmpfs(node, options, uid, then, *DOCTOR))


@pytest.mark.parametrize("account", ACCOUNTS)
def test_a_missing_state_directory(nvidia, account):
    nvidia.policy("mode = enforce")
    nvidia.state.parent.chmod(0o755)
    doctor(nvidia, user=ACCOUNTS[account]).finding("state-unwritable", "/run/slotgpu, which is missing", "install -d")
    assert not nvidia.state.exists()


@pytest.mark.parametrize("account", ACCOUNTS)
@pytest.mark.parametrize("options, then, cause", [
    ("size=1m", "cat /dev/zero >fill", "is full: it has 0 KiB free"),
    ("nr_inodes=9", "touch 1 2 3 4 5 6 7 8", "too few inodes"), ("ro", "true", "ead-only")])
def test_a_state_directory_that_takes_no_ledger(nvidia, account, options, then, cause):
    after_mounting(nvidia, options, ACCOUNTS[account], then).finding("state-unwritable", cause)


@pytest.mark.parametrize("mode, is_healthy", [("enforce", "false"), ("observe", "true")])
def test_a_node_whose_state_directory_is_missing_or_full_is_unhealthy(nvidia, mode, is_healthy):
    cron, condor = [TOOL, "condor", "cron"], ACCOUNTS["scheduler"]
    nvidia.policy(f"mode = {mode}")
    nvidia.state.parent.chmod(0o755)
    missing = nvidia.run(*cron, user=condor).out
    assert f"SlotgpuHealthy = {is_healthy}" in missing and "which is missing" in missing
    full = with_tmpfs(nvidia, "size=1m", condor, "cat /dev/zero >fill", *cron).out
    assert f"SlotgpuHealthy = {is_healthy}" in full and "is full" in full
    sound = with_tmpfs(nvidia, "size=1m", condor, "true", *cron).out
    assert "SlotgpuHealthy = true" in sound and 'SlotgpuProblem = ""' in sound


def test_a_state_directory_for_one_group_is_a_fault_only_for_those_outside_it(nvidia):
    for account in ("root", "scheduler"):
        after_mounting(nvidia, "size=1m,mode=1770,gid=77", ACCOUNTS[account]).is_clear()
    after_mounting(nvidia, "mode=1770,gid=77", ACCOUNTS["user"]).finding("state-unwritable", "Permission denied")


@pytest.mark.parametrize("name, mode", [("slotgpu.conf", 0o600), ("slots.map", 0o640), ("", 0o700)])
def test_a_policy_or_a_map_that_only_root_can_read(nvidia, name, mode):
    nvidia.policy("mode = enforce")
    nvidia.map("[slot a]\ngpus = 0")
    nvidia.job("0", "true")
    (nvidia.etc / name).chmod(mode)
    assert "Permission denied" in nvidia.job("0", "true", user=1234, status=125).err
    finding = doctor(nvidia).findings[0]
    assert finding["id"] == "file-closed" and f"has mode {mode:o}" in str(finding["evidence"])
    nvidia.run("sh", "-c", finding["fix"].replace("sudo ", ""))
    nvidia.job("0", "true", user=1234)
    doctor(nvidia).is_clear()


@pytest.mark.parametrize("closed", ["opt", "opt/lib/slotgpu/libslotgpu.so"])
def test_a_library_that_only_root_can_read(nvidia, closed):
    nvidia.policy("mode = enforce")
    for built, place in ((TOOL, "bin"), (MAIN, "lib/slotgpu"), (SHIM, "lib/slotgpu")):
        (nvidia.state.parent / "opt" / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(built, nvidia.state.parent / "opt" / place)
    (nvidia.state.parent / closed).chmod(0o700)
    Diagnosis(nvidia.run("/run/opt/bin/slotgpu", "doctor", "--json", status=1)).finding(
        "file-closed", f"/run/{closed} has mode 700", "neither confined nor recorded")


def test_a_map_that_is_written_under_a_tight_umask_serves_users(nvidia):
    nvidia.run("sh", "-c", f"umask 077; {TOOL} map -o /etc/slotgpu/slots.map")
    assert nvidia.tool("run", "--slot", "slot2", "cu-client", "list", user=1234).listed == nvidia.pci(1)
