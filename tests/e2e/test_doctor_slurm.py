"""slotgpu doctor on a node that has Slurm's files."""
import pytest
from diagnosis import after, doctor
from marks import as_root
from simnode import TOOL

OURS = TOOL.parent / "slotgpu-prolog"
NODE = "NodeName=tux07 Gres=gpu:2\n"
GRES = "Name=gpu File=/dev/nvidia[0-1]\n"
HOOKS = {"TaskProlog": OURS, "Prolog": OURS, "Epilog": OURS, "PrologFlags": "Alloc"}
SCRIPTS = {
    "site": "#!/bin/sh\n# exec /usr/lib/slotgpu/slotgpu-prolog\ntrue # slotgpu-prolog\n",
    "calls": "#!/bin/sh\nclean-up\nexec \"$lib/slotgpu-prolog\"\n",
    "command": "#!/bin/sh\n/usr/bin/slotgpu slurm prolog\n",
    "parts": "#!/bin/sh\nrun-parts /etc/slotgpu/prolog.d\n",
    "prolog.d/10-site": "#!/bin/sh\n/etc/slotgpu/prolog.d/10-site --again\n",
}


def examine(node, gres_conf=GRES, more=NODE, user=None, inside=(), **hooks):
    """Slurm's files lie in /etc/slotgpu. A hook of None is left out."""
    lines = "".join(f"{key}={value}\n" for key, value in {**HOOKS, **hooks}.items() if value)
    (node.etc / "slurm.conf").write_text(lines + more)
    if gres_conf is not None:
        (node.etc / "gres.conf").write_text(gres_conf)
    return doctor(node, env={"SLURM_CONF": "/etc/slotgpu/slurm.conf", "SLURMD_NODENAME": "tux07"}, user=user,
                  inside=inside)


def slurm_notes(diagnosis):
    return [note["id"] for note in diagnosis.is_clear().notes if note["id"].startswith("slurm")]


@pytest.fixture
def site(nvidia):
    (nvidia.etc / "prolog.d").mkdir()
    (nvidia.etc / "prolog.d/50-gpus").symlink_to(OURS)
    for name, text in SCRIPTS.items():
        (nvidia.etc / name).write_text(text)
        (nvidia.etc / name).chmod(0o755)
    return nvidia


def test_it_says_nothing_of_slurm_without_a_slurm_conf(nvidia):
    assert slurm_notes(doctor(nvidia, env={"SLURM_CONF": "/etc/slotgpu/slurm.conf"})) == []


@pytest.mark.parametrize("gres_conf, more, name, words", [
    ("\nName=gpu File=/dev/nvidia[0-", NODE, "slurm-conf-invalid", "gres.conf:2: '/dev/nvidia[0-' is not a list"),
    ("Name=gpu Flie=/dev/nvidia[0-1]", NODE, "slurm-conf-invalid", "no key 'Flie'"),
    ("Name=gpu Count=4 File=/dev/nvidia[0-1]", NODE, "slurm-conf-invalid", "Count=4 is not the number"),
    (GRES + "Include %c.conf", "ClusterName=a\n" + NODE, "slurm-conf-invalid", "%c only in slurm.conf"),
    (GRES + "Include *.gres", NODE, "slurm-conf-invalid", "no pattern in an Include"),
    (GRES, "Include nodes.conf", "slurm-conf-invalid", "slurm.conf:5: cannot read /etc/slotgpu/nodes.conf"),
    (GRES, "Include slurm.conf", "slurm-conf-invalid", "files include each other"),
    ("Name=gpu File=/dev/nvidia[0,7]", NODE, "slurm-gres-mismatch", "gres.conf:1: /dev/nvidia7 is no GPU of this"),
    (GRES + "Name=gpu File=/dev/dri/card1", NODE, "slurm-gres-mismatch", "gres.conf:2: /dev/dri/card1 is no GPU"),
    ("Name=gpu File=/dev/nvidia1,/dev//nvidia1", NODE, "slurm-gres-mismatch", "GPUs 0 and 1 are one card"),
    (GRES, "NodeName=tux07 Gres=gpu:a:2", "slurm-gres-mismatch", "gres.conf gives 0 of those types"),
    (None, NODE, "slurm-gres-mismatch", "gres.conf cannot be read: No such file"),
])
def test_a_mistake_in_the_files_is_a_fault_with_its_cause(nvidia, gres_conf, more, name, words):
    examine(nvidia, gres_conf, more).finding(name, words)


def test_what_slurm_passes_over_is_no_fault(nvidia):
    gres_conf = GRES + "Include *.gres\nNodeName=big Name=gpu File=/dev/nvidia7\nName=nic File=/dev/mlx0\n"
    assert slurm_notes(examine(nvidia, gres_conf, NODE + "DebugFlags=Gres,GLOB_SILENCE\n")) == []


def test_a_missing_plugin_for_autodetect_is_noted(nvidia):
    (nvidia.etc / "gres_gpu.so").touch()
    examine(nvidia, "AutoDetect=nvml\n" + GRES, PluginDir="/etc/slotgpu").note("slurm-no-autodetect", "gpu_nvml.so")


@as_root
def test_a_gres_conf_that_users_cannot_read_is_a_fault_for_root_too(nvidia):
    (nvidia.etc / "gres.conf").touch(0o600)
    examine(nvidia, user=1234).finding("slurm-conf-invalid", "gres.conf: Permission denied")
    fix = examine(nvidia).finding("file-closed", "gres.conf")
    examine(nvidia, inside=after(fix.replace("sudo ", ""))).is_clear()


@pytest.mark.parametrize("more, hooks", [
    ("", {"TaskProlog": "/etc/slotgpu/command", "Prolog": "calls", "Epilog": "/etc/slotgpu/prolog.d/*"}),
    ("Prolog=site\nEpilog=site\n", {"Prolog": "parts", "PrologFlags": "serial,x11"}),
])
def test_the_program_may_be_run_through_the_sites_scripts(site, more, hooks):
    assert slurm_notes(examine(site, more=NODE + more, **hooks)) == []


@pytest.mark.parametrize("more, hooks, name, words", [
    ("", {"Epilog": None}, "slurm-no-epilog", "slurm.conf has no Epilog"),
    ("", {"Epilog": "site"}, "slurm-no-epilog", "slurm.conf:3 has Epilog=site"),
    ("", {"Epilog": "/etc/none/*"}, "slurm-no-epilog", "Epilog=/etc/none/*"),
    ("TaskProlog=site\n", {}, "slurm-no-task-prolog", "only the last counts"),
    ("", {"Prolog": "/opt/none/slotgpu-prolog"}, "slurm-script-broken", "No such file"),
])
def test_half_of_the_lines_is_a_fault(site, more, hooks, name, words):
    examine(site, more=NODE + more, **hooks).finding(name, words)


@pytest.mark.parametrize("more, hooks, name", [
    ("", dict.fromkeys(HOOKS), "slurm-not-set-up"),
    ("", {**dict.fromkeys(HOOKS), "TaskProlog": OURS}, "slurm-no-prolog"),
    ("", {"PrologFlags": None}, "slurm-no-alloc"),
    ("PrologFlags=Serial\n", {}, "slurm-no-alloc"),
])
def test_lines_that_record_less_are_noted(nvidia, more, hooks, name):
    assert slurm_notes(examine(nvidia, more=NODE + more, **hooks)) == [name]


@as_root
def test_a_script_that_cannot_be_read_is_not_taken_to_lack_the_program(site):
    (site.etc / "calls").chmod(0o700)
    examine(site, user=1234, Epilog="calls").note("slurm-script-unread", "calls: Permission denied")
