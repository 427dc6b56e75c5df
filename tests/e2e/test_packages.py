"""The deb, the RPM and the portable tarball."""
import re
import shutil

import pytest
import release
import slurm
from containers import apptainer, needs_image
from installing import check_main_job, check_other_libraries, make_installable, overlay, package, run
from marks import as_root
from pool import Pool
from simnode import TOOL, Result
from wheels import module, wheel

pytestmark = pytest.mark.needs("packaging")

DIRECTORY = "/usr/lib/slotgpu"
LIBRARY = f"{DIRECTORY}/libslotgpu.so"
SITE_WRAPPER = '#!/bin/sh\nexport SITE=wrapped\nexec "$@"\n'
PLAIN = 'echo "$SITE [$LD_PRELOAD]"'
VERSION = "91.2.3"


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return package("deb", tmp_path_factory.mktemp("deb"), f"VERSION={VERSION}")


@pytest.fixture(scope="module")
def rpm(tmp_path_factory):
    return package("rpm", tmp_path_factory.mktemp("rpm"), f"VERSION={VERSION}")


def test_the_deb_passes_lintian_and_names_its_libraries(deb):
    run("lintian", "--fail-on", "error,warning", deb)
    depends = run("dpkg-deb", "--field", deb, "Depends").out
    assert all(name in depends for name in "libelf libzydis libzip libzstd liblz4 libncursesw zlib".split())


class DebianNode:
    """A machine with dpkg. It has the database of the release that built the package."""

    def __init__(self, machine, deb):
        self.machine = make_installable(machine)
        machine.path("/var/lib/dpkg/info").mkdir(parents=True)
        shutil.copy("/var/lib/dpkg/status", machine.path("/var/lib/dpkg"))
        for name in "base-files.list", "format":
            shutil.copy(f"/var/lib/dpkg/info/{name}", machine.path("/var/lib/dpkg/info"))
        shutil.copy(deb, machine.path("/tmp/slotgpu.deb"))

    def install(self):
        self.machine.run("dpkg", "--install", "/tmp/slotgpu.deb")

    def remove(self, how):
        return self.machine.run("dpkg", how, "slotgpu").out

    def left(self):
        return sorted(path.name for path in self.machine.path(DIRECTORY).glob("*"))


def busy_script(machine):
    """Starts processes without a pause until /run/lock/go exists, and then uses its GPU."""
    return f"""echo started
        nice sh -c 'until [ -e /run/lock/go ]; do grep -q libslotgpu /proc/self/maps || echo unconfined; done'
        env -u CUDA_VISIBLE_DEVICES {machine.client} list
        {machine.client} burn --kernel-us 20000 --seconds 0.3"""


def test_the_deb_runs_the_main_job_and_leaves_htcondor_and_its_jobs_unharmed(make_machine, deb):
    node = DebianNode(make_machine(nvidia=4), deb)
    machine, pool = node.machine, Pool(node.machine)
    timer = machine.path("/etc/systemd/system/timers.target.wants/slotgpu-collect.timer")
    machine.run("rmdir", "/run/slotgpu")
    node.install()
    assert timer.is_symlink() and machine.path("/run/slotgpu").stat().st_mode & 0o7777 == 0o1777
    assert not timer.with_name("slotgpu-metrics.timer").is_symlink()
    assert machine.run("slotgpu", "--version").lines == [f"slotgpu {VERSION}"] != run(TOOL, "--version").lines
    check_main_job(machine, LIBRARY)

    machine.run("rm", "/etc/slotgpu/slots.map")
    machine.write("/etc/site-wrapper", SITE_WRAPPER, 0o755)
    pool.configure("50-site", "use feature : GPUs\nUSER_JOB_WRAPPER = /etc/site-wrapper")
    pool.configure("90-slotgpu", machine.run("slotgpu", "condor", "config").out)
    running = pool.start().submit("ann", busy_script(machine), "request_gpus = 1")
    running.wait_for("started")

    old = machine.path(LIBRARY).stat().st_ino
    node.install()
    assert machine.path(LIBRARY).stat().st_ino != old
    assert pool.submit("bob", PLAIN).output() == f"wrapped [{LIBRARY}]\n"

    # A starter that has just read the old configuration still finds a wrapper.
    node.remove("--remove")
    machine.write("/tmp/ad", 'SlotgpuSiteWrapper = "/etc/site-wrapper"\n')
    late = machine.run(f"{DIRECTORY}/slotgpu-wrapper", "sh", "-c", PLAIN, env={"_CONDOR_MACHINE_AD": "/tmp/ad"})
    assert late.out == "wrapped []\n"
    assert machine.run("condor_config_val", "USER_JOB_WRAPPER").lines == ["/etc/site-wrapper"]
    assert pool.submit("bob", PLAIN, "request_gpus = 1").output() == "wrapped []\n"
    machine.run("condor_reconfig")

    machine.run("rm", "/etc/condor/config.d/90-slotgpu")
    assert f"kept {LIBRARY}" in node.remove("--purge")
    assert node.left() == ["libslotgpu.so"] and not timer.is_symlink()
    assert machine.path("/var/lib/slotgpu/usage.jsonl").exists()

    machine.write("/run/lock/go", "")
    output, ad = running.output(), running.history()
    assert (running.file("err"), "unconfined" in output, len(Result(0, output, "").listed)) == ("", False, 1)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 1) and ad["ChirpGPUsSeconds"] > 0


def test_slurm_goes_on_starting_tasks_when_the_deb_is_gone(make_machine, deb):
    node = DebianNode(make_machine(nvidia=4), deb)
    machine = node.machine
    node.install()
    node.remove("--purge")
    assert not machine.path(DIRECTORY).exists()

    node.install()
    slurm.start(machine, *(machine.run("slotgpu", "slurm", "config", *more).out for more in ((), ("--gres",))), "gpu:4")

    def preload():
        result = machine.run("srun", "--gpus=1", "sh", "-c", PLAIN, user="ann")
        return (result.out + result.err).strip()

    assert preload() == f"[{LIBRARY}]"
    node.remove("--remove")
    assert preload() == "[]"
    node.remove("--purge")
    assert (preload(), node.left()) == ("[]", ["slotgpu-prolog"])
    node.install()
    assert preload() == f"[{LIBRARY}]"


def in_own_root(script):
    """Runs it in a throw-away copy of this machine, where `start_job` starts a job that lasts until `end_job`."""
    return run("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/run", "--unshare-pid", "--unshare-net",
               "--proc", "/proc", "sh", "-ec", overlay("/usr", "/etc", "/var") + """
        quietly() { command "$@" >>/run/log 2>&1 || { cat /run/log; exit 1; }; }
        rpm() { quietly rpm --dbpath /run/db --nodeps "$@"; }
        dpkg() { quietly dpkg --no-triggers --force-unsafe-io "$@"; }
        start_job() {
            mkfifo /run/started
            slotgpu run --gpus none -- sh -ec 'echo $LD_PRELOAD; echo >/run/started
                until [ -e /run/go ]; do grep -q libslotgpu /proc/self/maps; done' &
            read started </run/started
        }
        end_job() { touch /run/go; wait $!; }
        """ + script)


@as_root
@pytest.mark.needs("sim")
def test_the_rpm_installs_upgrades_and_goes_while_a_job_runs(rpm, tmp_path):
    assert "libZydis.so" in run("rpm", "--dbpath", tmp_path / "db", "-qp", "--requires", rpm).out
    result = in_own_root(f"""
        rpm -i {rpm}; rpm -e slotgpu; test ! -e {DIRECTORY}
        rpm -i {rpm}; start_job
        rpm --reinstall {rpm}; {DIRECTORY}/slotgpu-prolog | grep LD_PRELOAD
        rpm -e slotgpu; ls {DIRECTORY}
        end_job""")
    assert (result.lines, result.err) == ([LIBRARY, f"export LD_PRELOAD={LIBRARY}", "libslotgpu.so"], "")


@as_root
@pytest.mark.needs("sim")
@pytest.mark.skipif(not release.is_in_history(), reason="needs the repository's history")
@pytest.mark.parametrize("kind, install, remove", [("deb", "dpkg -i", "dpkg --purge"), ("rpm", "rpm -U", "rpm -e")])
def test_the_first_releases_package_upgrades_under_a_job_and_keeps_the_sites_choices(request, kind, install, remove):
    result = in_own_root(f"""
        {install} {release.package(kind)}; start_job
        rm -f /etc/systemd/system/timers.target.wants/slotgpu-collect.timer
        echo '# ours' >/etc/logrotate.d/slotgpu
        {install} {request.getfixturevalue(kind)}
        slotgpu --version; cat /etc/logrotate.d/slotgpu; find /etc/systemd -name 'slotgpu*'
        cmp {LIBRARY} {DIRECTORY}/packaged/libslotgpu.so
        test -e /lib/systemd/system/slotgpu-collect.timer
        {remove} slotgpu; ls {DIRECTORY}
        end_job""")
    assert (result.lines, result.err) == ([LIBRARY, f"slotgpu {VERSION}", "# ours", "libslotgpu.so"], "")


@needs_image
@pytest.mark.needs("old_libelf", "old_libzip")
def test_the_tarball_runs_from_anywhere_on_a_bare_glibc_2_17(make_machine, host, tmp_path):
    machine = make_machine(nvidia=4)
    tarball = package("portable", tmp_path / "made", f"VERSION={VERSION}")
    for place in machine.path("/home/ann"), tmp_path:
        (place / "moved").mkdir()
        run("tar", "-xf", tarball, "-C", place / "moved", "--strip-components=1")
    check_other_libraries(host, tmp_path / "moved/bin/slotgpu")
    (host.etc / "libz.so.1").write_text("A job's own copy, which the loader cannot use.\n" * 9)
    host.run(tmp_path / "moved/bin/slotgpu", "inspect", "/bin/sh", env={"LD_LIBRARY_PATH": host.etc})
    demo = wheel(host.directory, {"demo/_ext.so": module("_ext")})
    assert host.run(tmp_path / "moved/bin/slotgpu", "inspect", demo).out == host.tool("inspect", demo).out
    licences = "".join(path.read_text() for path in tmp_path.glob("moved/share/doc/slotgpu/licences/*"))
    assert {"jansson", "yajl", "libelf", "zydis", "libzstd", "lz4", "zlib", "ncurses", "uthash", "libzip", "libbz2",
            "libcrypto"} == set(re.findall(r"^======== (\w+)", licences, re.M))

    def contained(*command, **options):
        return machine.run(*apptainer("-B /home/ann/moved:/pilot", *command), user="ann", **options)

    tool = "/pilot/bin/slotgpu"
    assert contained(tool, "--version").lines == [f"slotgpu {VERSION}"]
    assert contained(tool, "run", "--gpus", "3,1", "--", "cu-client", "list").listed == machine.pci(3, 1)
    assert contained("/pilot/lib/slotgpu/slotgpu-wrapper", "/pilot/lib/slotgpu/slotgpu-prolog").lines[0] == (
        "export LD_PRELOAD=/pilot/lib/slotgpu/libslotgpu.so")
    # Without the vendors' directories, which have a zlib.
    assert "any x86-64" in contained("env", "-u", "LD_LIBRARY_PATH", tool, "inspect", "/bin/cu-client").out
    layers = {layer["name"]: layer["gpus"] for layer in contained(tool, "doctor", "--json").json["layers"]}
    assert layers["CUDA"] == machine.pci(0, 1, 2, 3)
