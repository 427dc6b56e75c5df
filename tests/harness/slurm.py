"""A real Slurm on a Machine, with no cgroups."""
import json
import re
import textwrap

from machine import BUILD, SLOTGPU, wait_for

PROLOG = f"{BUILD}/slotgpu-prolog"

BASE = """
    ClusterName=test
    SlurmUser=root
    StateSaveLocation=/var/spool/slurmctld
    SlurmdSpoolDir=/var/spool/slurmd/%n
    SlurmdPidFile=/run/slurmd-%n.pid
    SlurmctldLogFile=/var/log/slurm/slurmctld.log
    SlurmdLogFile=/var/log/slurm/slurmd-%n.log
    SlurmctldHost=node(127.0.0.1)
    CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
    ProctrackType=proctrack/linuxproc
    MpiDefault=none
    MailProg=/bin/true
    SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU,MULTIPLE_SHARING_GRES_PJ
    SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
    SlurmdParameters=config_overrides
    PartitionName=all Nodes=ALL Default=YES State=UP
"""


DATABASE = """
    DbdHost=node
    DbdAddr=127.0.0.1
    CommunicationParameters=NoInAddrAny
    SlurmUser=root
    LogFile=/var/log/slurm/slurmdbd.log
    StorageType=accounting_storage/mysql
    StorageHost=127.0.0.1
    StorageUser=root
"""
ACCOUNTING = """
    AccountingStorageType=accounting_storage/slurmdbd
    AccountingStorageHost=127.0.0.1
    AccountingStorageTRES=gres/gpu
"""

# It has the same cards and processes, but a name and a state directory of its own.
SECOND_NODE = """
    echo 127.0.0.1 other.test other >>/etc/hosts
    install -d -m 1777 /run/other
    unshare --mount --uts sh -ec 'hostname other.test; mount --bind /run/other /run/slotgpu; slurmd -N other'
"""


def logs(machine):
    return "".join(f"\n== {file.name}\n{file.read_text()[-1500:]}" for file in machine.path("/var/log/slurm").iterdir())


def as_root(machine, script):
    machine.run("sh", "-ec", f"exec </dev/null >>/var/log/slurm/start.log 2>&1\n{script}")


def start_database(machine):
    machine.write("/etc/slurm/slurmdbd.conf", textwrap.dedent(DATABASE), 0o600)
    as_root(machine, """
        mkdir -p /var/lib/database
        mariadbd --no-defaults --user=root --datadir=/var/lib/database --bind-address=127.0.0.1 --skip-grant-tables \\
            --socket=/run/database.sock \\
            --innodb-snapshot-isolation=0 \\
            --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0 --debug-no-sync &""")
    wait_for("MariaDB", lambda: not machine.run("mariadb", "-h127.0.0.1", "-e", "", status=None).status,
             lambda: logs(machine))
    as_root(machine, "LD_LIBRARY_PATH=/opt/cache/mariadb_client/lib/mariadb slurmdbd")
    wait_for("slurmdbd", lambda: not machine.run("sacctmgr", "list", "cluster", status=None).status,
             lambda: logs(machine))


def start(machine, conf, gres_conf, gres, database=False, second_node=False):
    """`conf` goes into slurm.conf, and `gres` into each node's line."""
    nodes = {"node": 6818, "other": 6828} if second_node else {"node": 6818}
    lines = "".join(f"NodeName={name} NodeAddr=127.0.0.1 Port={port} CPUs=8 {gres and 'Gres='}{gres}\n"
                    for name, port in nodes.items())
    machine.write("/etc/slurm/slurm.conf", textwrap.dedent(BASE + ACCOUNTING * database) + conf + lines)
    machine.write("/etc/slurm/gres.conf", gres_conf)
    machine.write("/etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
    as_root(machine, "mkdir -p /run/munge /var/spool/slurmctld /var/spool/slurmd/node /var/spool/slurmd/other\n"
                     "munged --force")
    if database:
        start_database(machine)
    as_root(machine, "slurmctld; slurmd" + SECOND_NODE * second_node)
    wait_until_idle(machine)


def wait_until_idle(machine):
    wait_for("Slurm", lambda: machine.run("sinfo", "-h", "-o", "%t", status=None).out.strip() == "idle",
             lambda: logs(machine))


class Cluster:
    """Slurm with the generated configuration. `only_task_prolog` keeps just what the first release printed."""

    def __init__(self, machine, *options, conf="", gres_conf=None, gres=None, only_task_prolog=False, **more):
        self.machine = machine
        ours = machine.run(SLOTGPU, "slurm", "config", *options).out
        if only_task_prolog:
            ours = re.sub(r"^(Prolog|Epilog|TaskEpilog).*\n", "", ours, flags=re.M)
        if gres_conf is None:
            gres_conf = machine.run(SLOTGPU, "slurm", "config", "--gres", *options).out
        start(machine, ours + conf, gres_conf, re.search(r"Gres=(\S+)", ours)[1] if gres is None else gres, **more)

    def shell(self, script, user="ann", **how):
        return self.machine.run("sh", "-c", script, user=user, **how)

    def submit(self, options, script, user="ann", **how):
        """Returns the job's id."""
        return self.machine.run("sbatch", "--parsable", "-o", "%j.out", *options.split(), "--wrap", script, user=user,
                                **how).out.strip()

    def output(self, job, user="ann"):
        path = self.machine.path(f"/home/{user}/{job}.out")
        return path.read_text() if path.exists() else ""

    def wait_for_output(self, job, text, user="ann"):
        wait_for(f"'{text}' from job {job}", lambda: text in self.output(job, user),
                 lambda: self.output(job, user) + logs(self.machine))

    def batch(self, options, script, user="ann", **how):
        """Runs a job to its end. Returns its id and its output."""
        job = self.submit(options, script, user, **how)
        self.wait(job)
        return job, self.output(job, user)

    def salloc(self, options, script, **how):
        """The same for an allocation."""
        result = self.machine.run("salloc", *options.split(), "sh", "-c", script, user="ann", **how)
        job = re.search(r"Granted job allocation (\d+)", result.err)[1]
        self.wait(job)
        return job, result.out

    def wait(self, job=None):
        """Until the job's epilogs have run, or those of all jobs."""
        wait_for(f"the end of job {job}", lambda: not self.machine.run(
            "squeue", "-h", *(["-j", job] if job else []), status=None).out, lambda: logs(self.machine))

    def show(self, job):
        text = self.machine.run("scontrol", "-d", "show", "job", job, env={"SLURM_TIME_FORMAT": "%s"}).out
        return dict(re.findall(r"(\S+?)=(\S*)", text))

    def run_time(self, job):
        shown = self.show(job)
        return int(shown["EndTime"]) - int(shown["StartTime"])

    def records(self, node="node"):
        state = {"SLOTGPU_STATE_DIR": "/run/other", "SLOTGPU_HISTORY": "/run/other.jsonl"} if node == "other" else {}
        return [json.loads(line) for line in self.machine.run(SLOTGPU, "usage", "--json", env=state).lines]

    def record(self, job, node="node"):
        record, = (record for record in self.records(node) if record["job"] == job)
        return record

    def sacct(self, job, *fields):
        """A row for each run, as a user sees it."""
        rows = self.machine.run("sacct", "-XDPn", "-j", job, "-o", ",".join(fields), user="ann").lines
        return [row.split("|") for row in rows]
