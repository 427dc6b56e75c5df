"""A real one-machine HTCondor pool on a Machine, and a pilot's startd that joins it."""
import json
import re
import textwrap

import pytest
from machine import SLOTGPU, SYSTEM, wait_for
from simnode import ROOT

BASE = """
    DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
    SEC_DEFAULT_AUTHENTICATION_METHODS = FS
    ALLOW_READ = *
    ALLOW_WRITE = *
    ALLOW_DAEMON = *
    ALLOW_NEGOTIATOR = *
    ALLOW_ADMINISTRATOR = *
    ALLOW_ADVERTISE_STARTD = *
    ALLOW_ADVERTISE_MASTER = *
    UID_DOMAIN = node.test
    NUM_CPUS = 8
    MEMORY = 8192
    SINGULARITY = /usr/bin/apptainer
    RUNBENCHMARKS = false
    NEGOTIATOR_INTERVAL = 2
    NEGOTIATOR_CYCLE_DELAY = 1
    NEGOTIATOR_MIN_INTERVAL = 1
    SCHEDD_MIN_INTERVAL = 1
    SCHEDD_INTERVAL = 2
    UPDATE_INTERVAL = 2
    STARTER_INITIAL_UPDATE_INTERVAL = 1
    MachineMaxVacateTime = 3
    KILLING_TIMEOUT = 2
    JOB_DEFAULT_REQUESTMEMORY = 256
    JOB_DEFAULT_REQUESTDISK = 1024
"""

# Read last, so that they win. By default the master writes to /proc/sys and the starter makes cgroups.
CONFINEMENT = """
    CONDOR_HOST = 127.0.0.1
    NETWORK_INTERFACE = 127.0.0.1
    BIND_ALL_INTERFACES = false
    ENABLE_IPV6 = false
    CONDOR_DEVELOPERS = NONE
    CONDOR_DEVELOPERS_COLLECTOR = NONE
    MAIL = /bin/true
    ENABLE_KERNEL_TUNING = false
    BASE_CGROUP =
    DISCARD_SESSION_KEYRING_ON_STARTUP = false
"""

CRON_LINE = re.compile(".*STARTD_CRON job.*\n")
QUICK_CRON = "STARTD_CRON_SLOTGPU_PERIOD = 2"
DROP_IN = "/etc/condor/config.d/90-slotgpu"
IDLE, RUNNING, REMOVED, COMPLETED, HELD = range(1, 6)

# 23.9 drops the repeated ids that make shares.
needs_sharing = pytest.mark.skipif(any(SYSTEM.glob("usr/lib/libcondor_utils_23_*")),
                                   reason="HTCondor 23.9 cannot share a card")


def manual_commands(heading, page="htcondor"):
    """The blocks of commands under a heading of the manual's page."""
    text = (ROOT / f"docs/{page}.md").read_text()
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^## |\Z)", text, re.M | re.S)[1]
    return re.findall(r"```sh\n(.*?)```", section, re.S)


class Job:
    def __init__(self, pool, user, script, lines):
        self.pool, self.user, self.machine = pool, user, pool.machine
        pool.submitted += 1
        self.name = f"job{pool.submitted}"
        self.machine.write(f"/home/{user}/{self.name}.sh", f"#!/bin/sh\n{textwrap.dedent(script)}\n", 0o755)
        self.machine.write(f"/home/{user}/{self.name}.sub", "\n".join([
            f"executable = {self.name}.sh", f"output = {self.name}.out", f"error = {self.name}.err",
            f"log = {self.name}.log", "should_transfer_files = yes", "stream_output = true", "stream_error = true",
            *lines, "queue", ""]))
        self.id = self.machine.run("condor_submit", "-terse", f"{self.name}.sub", user=user).out.split()[0]

    def file(self, suffix):
        path = self.machine.path(f"/home/{self.user}/{self.name}.{suffix}")
        return path.read_text() if path.exists() else ""

    def wait_for(self, text, suffix="out", times=1):
        """Returns the file once it holds the text."""
        wait_for(f"'{text}' in {self.name}.{suffix}", lambda: self.file(suffix).count(text) >= times,
                 lambda: self.file("log") + self.file("err") + self.pool.logs())
        return self.file(suffix)

    def ad(self):
        return self.pool.ads("condor_q", "-allusers", self.id)[0]

    def history(self):
        """The job's ad, once it has left the queue."""
        wait_for(f"the end of {self.name}", lambda: re.search("Job (terminated|was aborted)", self.file("log")),
                 lambda: self.file("log") + self.file("err") + self.pool.logs())
        return wait_for("the history", lambda: self.pool.ads("condor_history", self.id))[0]

    def remove(self):
        self.machine.run("condor_rm", self.id, user=self.user)
        return self.history()

    def record(self):
        ad, = self.pool.ads("condor_q", "-allusers", self.id) or [self.history()]
        return self.machine.record(ad["GlobalJobId"])

    def output(self):
        self.history()
        return self.file("out")


class Pool:
    source = ROOT / "config/htcondor"

    def __init__(self, machine):
        self.machine, self.submitted, self.reconfigurations = machine, 0, 0
        machine.write("/etc/condor/config.d/10-pool", textwrap.dedent(BASE))
        machine.write("/etc/condor/condor_config.local", textwrap.dedent(CONFINEMENT))

    def follow(self, commands, **how):
        return self.machine.run("sh", "-ec", commands, **how)

    def configure(self, name, text):
        self.machine.write(f"/etc/condor/config.d/{name}", textwrap.dedent(text))

    def set_up_slotgpu(self, *options):
        """As the manual says."""
        self.machine.run(SLOTGPU, "condor", "config", *options, "-o", DROP_IN)
        self.machine.run(SLOTGPU, "condor", "config", "--submit", "-o", f"{DROP_IN}-submit")
        return self

    def start(self, slots=1):
        self.machine.run("install", "-d", "-o", "condor", "-g", "condor", "/run/condor", "/run/lock/condor")
        self.machine.run("condor_master")
        if slots:
            self.wait_for_slots(slots)
        wait_for("the schedd", lambda: self.machine.run("condor_q", status=None).status == 0, self.logs)
        return self

    def prepare_pilot(self, user, settings=""):
        """Writes the configuration of a startd that the user runs, and returns its directory."""
        home = f"/home/{user}/pilot"
        self.machine.run("mkdir", "-p", f"{home}/log", f"{home}/execute", f"{home}/condor_config.d", user=user)
        self.machine.write(f"{home}/condor_config", textwrap.dedent(BASE + CONFINEMENT + f"""
    DAEMON_LIST = MASTER STARTD
    RELEASE_DIR = /usr
    LIBEXEC = /usr/libexec/condor
    LOCAL_DIR = {home}
    LOCAL_CONFIG_DIR = {home}/condor_config.d
    LOCK = $(LOG)
    USE_SHARED_PORT = false
    SEC_USE_FAMILY_SESSION = false
    """) + textwrap.dedent(settings))
        return home

    def start_pilot(self, user, *options):
        """A startd that the user runs inside `slotgpu run` with these options."""
        home = self.prepare_pilot(user)
        self.machine.start("env", f"CONDOR_CONFIG={home}/condor_config", SLOTGPU, "run", *options, "--", "sh", "-c",
                           f"slotgpu condor config --pilot >{home}/condor_config.d/90-slotgpu && exec condor_master -f",
                           user=user)

    def reconfigure(self, slots_have="true"):
        """Returns the slots once the startd has read its configuration again, and they satisfy the constraint."""
        self.reconfigurations += 1
        self.configure("00-count", f"Count = {self.reconfigurations}\nSYSTEM_STARTD_ATTRS = Count")
        self.machine.run("condor_reconfig")
        return self.wait_for_slots(1, f"Count == {self.reconfigurations} && ({slots_have})")

    def clear(self):
        """Removes all jobs, and waits until their claims are gone."""
        self.machine.run("condor_rm", "-all", status=None)
        wait_for("an empty node", lambda: not self.ads("condor_status", "-direct", "node.test", "-constraint",
                                                       'State != "Unclaimed"'), self.logs)

    def restart_startd(self):
        self.machine.run("condor_restart", "-startd")
        layout = self.machine.run("condor_config_val", "SLOTGPU_LAYOUT").out.strip()
        return self.wait_for_slots(1, f'SlotgpuLayout == "{layout}" && SlotgpuHealthy')

    def wait_for_cycles(self, count=2):
        """Long enough for a job that could run to have started."""
        log = self.machine.path("/var/log/condor/NegotiatorLog")
        wanted = log.read_text().count("Finished Negotiation Cycle") + count
        wait_for("the negotiator", lambda: log.read_text().count("Finished Negotiation Cycle") >= wanted)

    def cards(self, ad):
        """The addresses of a job's or a slot's GPUs."""
        return [gpu["pci"] for name in re.split(", *", ad["AssignedGPUs"]) for gpu in self.machine.gpus
                if gpu["uuid"].startswith(name)]

    def run_cron(self):
        """Sooner than its period would."""
        self.configure("95-cron", QUICK_CRON)
        self.machine.run("condor_reconfig", "-startd")

    def wait_for_slots(self, count, constraint="true"):
        return wait_for(f"{count} slots with {constraint}",
                        lambda: len(found := self.slots(constraint)) >= count and found, self.logs)

    def slots(self, constraint="true"):
        found = self.ads("condor_status", "-constraint", f"({constraint}) && DynamicSlot =!= true")
        return sorted(found, key=lambda slot: slot["SlotID"])

    def ads(self, *command):
        return json.loads(self.machine.run(*command, "-json", status=None).out.strip() or "[]")

    def submit(self, user, script, *lines):
        return Job(self, user, script, lines)

    def logs(self):
        files = sorted([*self.machine.path("/var/log/condor").glob("Start*Log*"),
                        *self.machine.path("/home").glob("*/pilot/log/Start*Log*")])
        problems = self.machine.run("condor_status", "-af", "Name", "SlotgpuProblem", status=None).out
        return problems + "".join(f"\n== {file.name}\n{CRON_LINE.sub('', file.read_text())[-1500:]}"
                                  for file in files if file.suffix != ".testing")
