"""Records outlast a reboot, a shared history and a failed state directory, and keep their owners' secrets."""
import configparser
import json
import shlex
import shutil

import pytest
import release
from history import WAITER, keep_history, read, started
from marks import as_root
from simnode import ROOT, TOOL, finish

needs_release = pytest.mark.skipif(not release.is_in_history(), reason="needs the repository's history")
SECRET = "/home/ann/secret"


def unit(name):
    parser = configparser.ConfigParser()
    parser.read(ROOT / "config/systemd" / name)
    return parser


def test_a_planned_reboot_loses_nothing(host):
    history = keep_history(host)
    service = unit(unit("slotgpu-collect.timer")["Unit"]["Wants"])
    assert {"slurmd.service", "condor.service"} <= set(service["Unit"]["Before"].split())
    host.job("none --job plain", "true")
    host.tool("run", "true", env={"SLURM_JOB_ID": 77})
    before = host.records()
    host.run(*shlex.split(service["Service"]["ExecStop"].replace("/usr/bin/slotgpu", str(TOOL))))
    shutil.rmtree(host.state)
    assert host.records() == before
    host.tool("collect")
    assert read(history) == before and [each["degraded"] for each in before] == [False, False]


def test_what_a_killed_collect_left_is_removed(host):
    history = keep_history(host)
    started(host.start_job("none", *WAITER))
    host.tool("collect")
    saved, = history.parent.glob("*.running")
    before = sorted(history.parent.iterdir())
    shutil.copy(saved, f"{saved}.Ab3xYz")
    host.tool("collect")
    assert sorted(history.parent.iterdir()) == before


# ---- Nodes that share a history ----

def on(host, name, *command):
    """The command as it runs on the node of that name, whose /run no other sees."""
    (host.directory / name).mkdir(exist_ok=True)
    host.state.mkdir(exist_ok=True)
    script = f'hostname {name} && mount --bind {name} {host.state} && exec "$@"'
    return "unshare", "--uts", "--mount", "sh", "-c", script, "-", *command


@as_root
@pytest.mark.parametrize("names", [("gpu1.a", "gpu1.b"), ("gpu1", "gpu1.b")])
def test_nodes_that_differ_only_in_their_domain_do_not_end_each_others_jobs(host, names):
    history = keep_history(host)
    jobs = [started(host.start(*on(host, name, TOOL, "run", "--gpus", "none", *WAITER))) for name in names]
    for name in 2 * names:
        host.run(*on(host, name, TOOL, "collect"))
    assert read(history) == []
    for job in jobs:
        finish(job)
    shutil.rmtree(host.directory / names[0])
    for name in reversed(names):
        host.run(*on(host, name, TOOL, "collect"))
    assert [(each["host"], each["degraded"]) for each in read(history)] == [(names[1], False), (names[0], True)]
    assert not list(history.parent.glob("*running*"))


@as_root
@needs_release
@pytest.mark.parametrize("neighbour", ["gpu1.b", "gpu1"])
def test_totals_that_the_first_release_saved_are_taken_up_by_their_own_node(host, neighbour):
    history, old = keep_history(host), release.build() / "slotgpu"
    job = started(host.start(*on(host, "gpu1.a", old, "run", "--gpus", "none", *WAITER)))
    host.run(*on(host, "gpu1.a", old, "collect"))
    finish(job)
    shutil.rmtree(host.directory / "gpu1.a")
    for name, hosts in ((neighbour, []), ("gpu1.a", ["gpu1.a"]), ("gpu1.a", ["gpu1.a"])):
        host.run(*on(host, name, TOOL, "collect"))
        assert [each["host"] for each in read(history)] == hosts
    assert not list(history.parent.glob("*running*"))


@as_root
@needs_release
def test_the_better_of_two_lines_that_the_first_release_wrote_wins(host):
    history, old = keep_history(host), release.build() / "slotgpu"
    job = started(host.start(*on(host, "gpu1.a", old, "run", "--gpus", "none", *WAITER)))
    for name in ("gpu1.a", "gpu1.b"):
        host.run(*on(host, name, old, "collect"))
    finish(job)
    host.run(*on(host, "gpu1.a", old, "collect"))
    worse, better = read(history)
    assert worse["degraded"] and host.records() == [better]


@as_root
def test_totals_from_before_a_change_of_domain_are_taken_up_after_a_day(host):
    history = keep_history(host)
    started(host.start(*on(host, "gpu1.a", TOOL, "run", "--gpus", "none", *WAITER)))
    host.run(*on(host, "gpu1.a", TOOL, "collect"))
    saved, = history.parent.glob("*.running")
    saved.write_text(json.dumps({**read(saved)[0], "start": "2020-01-01T00:00:00Z"}))
    host.run(*on(host, "gpu1.b", TOOL, "collect"))
    assert [each["host"] for each in read(history)] == ["gpu1.a"] and not saved.exists()


# ---- Root's history, and its users ----

class Site:
    """A node whose history is in the usual place, and whose command any user can run."""

    def __init__(self, node):
        self.node, self.run = node, node.state.parent
        self.history = self.run / "lib/slotgpu/usage.jsonl"
        for name, mode in (("bin", 0o755), ("lib", 0o755), ("tmp", 0o1777), ("slotgpu", 0o1777)):
            (self.run / name).mkdir()
            (self.run / name).chmod(mode)
        for built in ("slotgpu", "slotgpu-main", "libslotgpu.so"):
            shutil.copy(TOOL.parent / built, self.run / "bin")
        node.env = {"TMPDIR": "/run/tmp", "HOME": "/run/nowhere"}

    def shell(self, uid, script, **options):
        return self.node.run("sh", "-c", 'mount --bind /run/lib /var/lib && exec env -u LD_PRELOAD "$@"', "-",
                             "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
                             "sh", "-c", f"PATH=/run/bin:$PATH; {script}", **options)

    def refused_job(self, uid, name, variables=""):
        """Its record quotes SECRET."""
        self.shell(uid, f"{variables} SLOTGPU_JOB={name} SLOTGPU_GPUS={SECRET} LD_PRELOAD=/run/bin/libslotgpu.so env")

    def all_that_shows(self, uid, job):
        return self.shell(uid, f"""exec 2>&1; slotgpu usage --json --job {job}; slotgpu usage --json /var/lib/slotgpu
            slotgpu doctor --job {job}; grep -rahs secret /var/lib/slotgpu /run/slotgpu; true""").out


@pytest.fixture
def site(nvidia):
    return Site(nvidia)


@as_root
def test_only_its_owner_and_root_read_what_a_job_was_told(site):
    site.refused_job(1234, "ended")
    before = site.shell(1234, "slotgpu usage --json").json
    assert SECRET in before["first_message"] and SECRET in before["assigned_by"]
    site.shell(0, "umask 077; slotgpu collect")
    for uid in (1234, 0):
        assert site.shell(uid, "slotgpu usage --json --job ended").json == before
        assert before["first_message"] in site.shell(uid, "slotgpu doctor --job ended", status=1).out
    assert site.shell(1235, "slotgpu usage --json --job ended").json == {
        **before, "first_message": None, "assigned_by": None, "private_to": 1234}
    shown = site.all_that_shows(1235, "ended")
    assert "secret" not in shown and "only its owner and root can read it" in shown


@as_root
@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_no_setting_that_is_wrong_shows_to_others(site, mode):
    site.node.policy(f"mode = {mode}")
    schedulers = ["SLOTGPU_GPUS=0", "SLURM_JOB_ID=$((n += 1)) SLURM_JOB_GPUS=0", "_CONDOR_AssignedGPUs=CUDA0"]
    names = ["SLURM_JOB_GPUS", "_CONDOR_AssignedGPUs", "CUDA_VISIBLE_DEVICES",
             *(f"SLOTGPU_{name}" for name in "GPUS SLOT MEMORY LIMIT WEIGHT GUARD MAP CONFIG".split())]
    site.shell(1234, "n=0; " + "; ".join(f"env {scheduler} {name}={SECRET} LD_PRELOAD=/run/bin/libslotgpu.so true"
                                         for scheduler in schedulers for name in names))
    for options in ("", "--pause 0"):
        assert "secret" not in site.all_that_shows(1235, "1")
        site.shell(0, f"slotgpu collect {options}")
    assert "secret" not in site.all_that_shows(1235, "1") and "secret" in site.all_that_shows(1234, "1")


@as_root
def test_a_message_from_saved_totals_is_private_too(site):
    site.shell(1234, f"SLURM_JOB_ID=7 SLURM_JOB_GPUS={SECRET} LD_PRELOAD=/run/bin/libslotgpu.so env")
    for script in ("slotgpu collect", "rm -r /run/slotgpu/*; slotgpu collect"):
        site.shell(0, script)
        assert "secret" not in site.all_that_shows(1235, "7")
    assert SECRET in site.shell(1234, "slotgpu usage --json").json["first_message"]


@as_root
def test_jobs_that_run_as_nobody_do_not_read_each_others_messages(site):
    site.refused_job(65534, "x", "SLURM_JOB_ID=7 SLURM_JOB_USER=daemon")
    site.shell(0, "slotgpu collect --pause 0")
    assert "secret" not in site.all_that_shows(65534, "x") and "secret" in site.all_that_shows(1, "x")


@as_root
def test_a_message_that_cannot_be_stored_waits_in_its_ledger(site):
    site.refused_job(1234, "x")
    blocked = site.history.with_name(".messages.1234")
    blocked.mkdir(parents=True)
    assert ".messages.1234: Is a directory" in site.shell(0, "slotgpu collect", status=1).err
    blocked.rmdir()
    site.shell(0, "slotgpu collect")
    assert len(read(site.history)) == 1 and SECRET in site.shell(1234, "slotgpu usage --json").json["first_message"]


@as_root
@needs_release
def test_a_message_in_the_first_releases_history_shows_to_its_owner_and_root(site):
    shutil.copy(release.build() / "libslotgpu.so", site.node.directory / "run/bin")
    site.refused_job(1234, "x")
    site.shell(0, f"{release.build()}/slotgpu collect")
    stored, = read(site.history)
    assert [site.shell(uid, "slotgpu usage --json --job x").json for uid in (0, 1234)] == [stored, stored]
    assert SECRET in str(stored) and "secret" not in site.shell(1235, "slotgpu usage --json --job x").out


@as_root
def test_users_read_a_history_that_root_began_under_a_tight_umask(site):
    site.shell(1234, "slotgpu run --gpus none --job x true")
    site.shell(0, "umask 077; slotgpu collect")
    assert site.shell(1234, "slotgpu usage --json").json["job"] == "x"
    for closed in (site.history, site.history.parent):
        closed.chmod(0o700)
        assert "Permission denied" in site.shell(1234, "slotgpu usage", status=1).err


@as_root
def test_root_collects_the_jobs_that_fell_back_to_their_users_directories(site):
    site.shell(0, "rmdir /run/slotgpu; chmod 755 /run; install -d /run/user; install -d -m 700 -o 1235 /run/user/1235")
    site.shell(1234, "slotgpu run --gpus 0 --job temporary true")
    site.shell(1235, "XDG_RUNTIME_DIR=/run/user/1235 slotgpu run --gpus 0 --job runtime true")
    for _ in range(2):
        site.shell(0, "slotgpu collect")
        assert [(each["job"], each["uid"]) for each in read(site.history)] == [("temporary", 1234), ("runtime", 1235)]
    assert not list(site.run.rglob("*.ledger*"))
    assert site.shell(1234, "slotgpu usage --json").json["job"] == "temporary"


@as_root
def test_root_follows_no_users_link_to_another_directory(site):
    site.shell(0, "mkdir /run/precious; echo kept >/run/precious/x.ledger")
    site.shell(1234, "ln -s /run/precious /run/tmp/slotgpu-1234")
    site.shell(1235, "mkdir /run/tmp/slotgpu-1235; ln -s /run/precious/x.ledger /run/tmp/slotgpu-1235")
    site.shell(0, "slotgpu collect")
    assert (site.run / "precious/x.ledger").read_text() == "kept\n" and read(site.history) == []
