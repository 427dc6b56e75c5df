"""What `condor config` makes of a site's own settings, and what `doctor` and `cron` make of later ones."""
import re

import pytest
from pool import DROP_IN, Pool


@pytest.fixture(scope="module")
def stopped(make_machine):
    """HTCondor is installed, and none of its daemons runs."""
    return Pool(make_machine(nvidia=2))


@pytest.fixture
def pool(stopped):
    yield stopped
    stopped.follow("cd /etc/condor/config.d; rm -f 50-site 9*")


def configure(pool, site, options="", **how):
    pool.configure("50-site", site.format(short=pool.machine.uuid(1)[:12], long=pool.machine.uuid(1)))
    return pool.machine.run("slotgpu", "condor", "config", *options.split(), "-o", DROP_IN, **how)


def knob(pool, name, daemon="STARTD"):
    return pool.machine.run("condor_config_val", "-subsystem", daemon, name).out.strip()


def offered(pool):
    """The ids in the inventory that the startd would run."""
    return re.findall(r"GPU-[\w-]+", pool.follow(knob(pool, "MACHINE_RESOURCE_INVENTORY_GPUs")).lines[0])


@pytest.mark.parametrize("site, options, words", [
    ("MACHINE_RESOURCE_GPUs = 0", "", "MACHINE_RESOURCE_GPUs = 0"),
    ("MACHINE_RESOURCE_GPUs = CUDA0, CUDA1", "--static", "CUDA0, CUDA1"),
    ("STARTD_DETECT_GPUS = false", "", "offers no GPU"),
    ("MACHINE_RESOURCE_INVENTORY_GPUs = /etc/our-gpus", "", "/etc/our-gpus"),
    ("use feature : GPUs\nGPU_DISCOVERY_EXTRA = -by-index", "", "-by-index"),
    ("use feature : GPUs(-simulate)", "", "-simulate is not a flag"),
    ("use feature : GPUs\nGPU_DISCOVERY_EXTRA = -divide 3", "--divide 4", "-divide 3"),
    ("use feature : GPUs(-repeat)", "--share all", "-repeat 2"),
    ("OFFLINE_MACHINE_RESOURCE_GPUs = {long}", "", "would get jobs"),
    ("STARTD.OFFLINE_MACHINE_RESOURCE_GPUs = CUDA1", "", "would get jobs"),
    ("SLOT_TYPE_3 = cpus=2, GPUs=1\nNUM_SLOTS_TYPE_3 = 2", "--numa", "SLOT_TYPE_3"),
    ("use feature : PartitionableSlot\nSLOT_TYPE_1 @=x\ncpus = 100%\nGPUs = 2\n@x", "--share 0", "SLOT_TYPE_1"),
    ("CONSUMPTION_POLICY = true", "--share all", "CONSUMPTION_POLICY"),
    ("", "--share 5", "--share 5"), ("", "--numa --memory-per-gpu 4G", "only 8192 MiB"),
    ("if nonsense", "", "cannot read its configuration")])
def test_what_cannot_be_kept_is_refused_and_the_old_drop_in_stays(pool, site, options, words):
    pool.machine.write(DROP_IN, "# the old one\n")
    assert words in configure(pool, site, options, status=1).messages[0]
    assert pool.machine.path(DROP_IN).read_text() == "# the old one\n"


@pytest.mark.parametrize("site, options, numbers", [
    ("use feature : GPUs\nGPU_DISCOVERY_EXTRA = -divide 3", "", [0, 1, 0, 1, 0, 1]),
    ("use feature : GPUs(-repeat -packed)", "--static", [0, 0, 1, 1]),
    ("use feature : GPUs(-device 1)", "--share all --repeat 2", [1, 1]),
    ("use feature : PartitionableSlot\nSLOT_TYPE_1 = cpus=6, GPUs=100%", "--share 0 --repeat 2", [1, 0, 0])])
def test_the_sites_choice_of_cards_is_kept_also_from_under_an_earlier_drop_in(pool, site, options, numbers):
    configure(pool, "", "--numa")
    configure(pool, site, options)
    assert offered(pool) == [pool.machine.uuid(number)[:12] for number in numbers]


def test_a_layout_leaves_out_an_offline_card_and_keeps_the_sites_start(pool):
    configure(pool, "OFFLINE_MACHINE_RESOURCE_GPUs = {short}\nSLOT_TYPE_1_START = IsOurs", "--static")
    assert knob(pool, "SLOTGPU_CARDS") == pool.machine.uuid(0)[:12]
    assert all(word in knob(pool, "SLOT_TYPE_1_START") for word in ("IsOurs", "SlotgpuHealthy", "RequestGPUs"))


def test_the_file_is_replaced_in_one_step_and_all_can_read_it(pool):
    pool.follow(f"umask 077; slotgpu condor config -o {DROP_IN}")
    with open(pool.machine.path(DROP_IN)) as reader:
        configure(pool, "", "--static")
        assert "--static" not in reader.read() and "--static" in pool.machine.path(DROP_IN).read_text()
    assert pool.machine.path(DROP_IN).stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("options, line, is_healthy", [
    ("--divide 2", "USER_JOB_WRAPPER = /bin/true", False), ("--divide 2", "USER_JOB_WRAPPER =", False),
    ("", "STARTER.USER_JOB_WRAPPER = /bin/true", False), ("", "SLOT_TYPE_2_START = true", True),
    ("", "use feature : GPUs", True), ("", "STARTD_CRON_JOBLIST = OURS", True),
    ("--share all", "STARTD.START = true", False), ("--share all", "MUST_MODIFY_REQUEST_EXPRS = false", False),
    ("--share all", "MODIFY_REQUEST_EXPR_REQUESTDISK = RequestDisk", False)])
def test_doctor_and_the_health_check_name_the_file_that_overrides_the_drop_in(pool, options, line, is_healthy):
    def cron():
        return pool.machine.run("slotgpu", "condor", "cron", "--expect", knob(pool, "SLOTGPU_CARDS"), user="ann").out

    configure(pool, "", options)
    assert "SlotgpuHealthy = true" in cron() and "overrides" not in cron()
    pool.configure("99-later", line)
    assert f"SlotgpuHealthy = {str(is_healthy).lower()}" in cron() and "99-later" in cron()
    report = pool.machine.run("slotgpu", "doctor", status=1).out
    assert "condor-drop-in-overridden" in report and "99-later" in report


@pytest.mark.parametrize("content, ids", [
    ("$$ GPU-1,GPU-2", "GPU-1,GPU-2"), ("1$$ GPU-1", ""), ("", ""), ("$$ GPU-1\nSTARTER = /bin/sh", "GPU-1"),
    ("$$ \\$(SBIN)", "")])
def test_only_ids_that_this_startds_cron_noted_go_offline(pool, content, ids):
    line, = pool.follow(f'echo "{content}" >/tmp/lost; slotgpu condor lost /tmp/lost; true').lines
    assert line == f"OFFLINE_MACHINE_RESOURCE_GPUs = $(OFFLINE_MACHINE_RESOURCE_GPUs) {ids}"


def test_the_access_points_drop_in_spares_a_node_that_lists_its_gpus_by_hand(make_machine):
    pool = Pool(make_machine(nvidia=2))
    pool.configure("50-site", "MACHINE_RESOURCE_GPUs = CUDA0, CUDA1")
    result = pool.start().machine.run("slotgpu", "condor", "config", "--submit", "-o", f"{DROP_IN}-submit")
    assert "node.test lists its GPUs without properties" in result.err
    pool.reconfigure()
    assert pool.submit("ann", "echo $_CONDOR_AssignedGPUs", "request_gpus = 1").output() == "CUDA0\n"
