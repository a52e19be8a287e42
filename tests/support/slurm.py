"""A real Slurm on loopback, with accounting, and with empty files for GPUs."""

import getpass
import itertools
import os
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from queuetune.traces.sites.slurm_dumps import DUMP
from tests.support.daemons import daemon, is_listening
from tests.support.waiting import wait_until

PROGRAMS = ("munged", "mariadb-install-db", "mariadbd", "slurmdbd", "slurmctld", "slurmd", "sbatch")
SACCT_COLUMNS = (
    "JobID,JobIDRaw,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,State,ReqTRES,AllocTRES,"
    "User,Account,QOS,Partition,Reservation"
)
USERS = ("daemon", "bin", "sys", "games", "man", "lp")
"""Logins that every Debian has, to submit as."""
FAIR_SHARE = (
    "PriorityType=priority/multifactor",
    "PriorityWeightFairshare=10000",
    "PriorityWeightAge=1000",
    "PriorityCalcPeriod=1",
    "AccountingStorageEnforce=associations,limits,qos",
)
SHARED_NODES = (
    "NodeName=DEFAULT RealMemory=132096 MemSpecLimit=1024",
    "SelectTypeParameters=CR_Core_Memory",
    "DefMemPerCPU=1024",
    "PreemptType=preempt/qos",
    "PreemptMode=REQUEUE",
)
"""Jobs share each node's 32 CPUs and 128 GiB, and one QOS may preempt another."""
# The network is our own. A port that the kernel offers may go to a client before its daemon starts.
_PORTS = itertools.count(21_000)
_DEFAULT_PARTITION = "PartitionName=gpu Nodes=ALL Default=YES MaxTime=INFINITE"
# Slurm's usual pauses of seconds are nothing beside real jobs, but not beside those of a test.
_PROMPT = "sched_interval=1,bf_interval=1,batch_sched_delay=0,sched_min_interval=0"


class Slurm:
    """Nodes n1, n2 … of `gpus` GPUs each. The first `running` run jobs; others size requests."""

    def __init__(
        self, folder: Path, gpus: int, nodes: int, running: int, lines: Sequence[str]
    ) -> None:
        self.folder, self._gpus, self._nodes, self._lines = folder, gpus, nodes, lines
        self._running = [f"n{number}" for number in range(1, running + 1)]
        self.env = {**os.environ, "SLURM_CONF": str(folder / "slurm.conf")}
        listeners = ("database", "dbd", "controller", *self._running)
        self._ports = {name: next(_PORTS) for name in listeners}
        self._munge = folder / "munge.socket"
        self._daemons = ExitStack()

    def attempt(
        self, *command: object, user: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        words = list(map(str, command))
        return subprocess.run(
            words, env=self.env, cwd=self.folder, user=user, capture_output=True, text=True
        )

    def run(self, *command: object, user: str | None = None) -> str:
        result = self.attempt(*command, user=user)
        assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
        return result.stdout.strip()

    def submit(self, *options: object, seconds: float = 0, user: str | None = None) -> str:
        command = ("sbatch", "--parsable", "--output=/dev/null", f"--wrap=exec sleep {seconds:.3f}")
        return self.run(*command, *options, user=user)

    def history(self) -> str:
        """What a site would give to `queuetune optimize`."""
        return self.run(
            *("env", "SLURM_TIME_FORMAT=%s", "sacct", "-a", "-X", "-D", "-P"),
            *("-S", "now-1days", "-o", SACCT_COLUMNS),
        )

    def dump(self) -> str:
        """What a site would give to `queuetune site read slurm`."""
        self.run("sh", "-c", DUMP)
        return (self.folder / "slurm.txt").read_text()

    def add_preemptible_qos(self, name: str, *settings: str) -> None:
        """Jobs of the QOS `normal` preempt its jobs, under SHARED_NODES' lines."""
        self.add_qos(name, *settings)
        self.manage("modify", "qos", "normal", "set", "priority=10", f"preempt={name}")

    def reserve(self, name: str, nodes: str, begins_in: int, minutes: int) -> None:
        """For maintenance, so many seconds from now."""
        self.run(
            *("scontrol", "create", "reservation", f"reservation={name}", f"nodes={nodes}"),
            *(f"starttime=now+{begins_in}", f"duration={minutes}", "users=root", "flags=maint"),
        )

    def add_account(self, name: str, *settings: str, users: Sequence[str] = ()) -> None:
        """`settings` are sacctmgr's, such as `fairshare=3`, `parent=lab` or `GrpJobs=4`."""
        self.manage("add", "account", name, *settings)
        if users:
            self.manage("add", "user", ",".join(users), f"account={name}")

    def add_qos(self, name: str, *settings: str) -> None:
        """Every user may use it. `settings` are such as `priority=5` or `MaxJobsPU=2`."""
        self.manage("add", "qos", name, *settings)
        self.manage("modify", "account", "root", "set", f"qos+={name}")

    def manage(self, *words: str) -> None:
        """Such as `modify user bin set MaxJobs=2`. Caps hold under FAIR_SHARE's lines."""
        self.run("sacctmgr", "-i", *words)

    def apply(self, export: Path) -> None:
        """Follow the steps of an export."""
        self.run("sh", export / "create-qos.sh")
        (self.folder / "job_submit.lua").write_text((export / "job_submit.lua").read_text())
        self.restart((export / "queuetune.conf").read_text().splitlines())

    def restart(self, lines: Sequence[str] = (), job_submit: str | None = None) -> None:
        """Start the controller and the nodes, with these lines replacing slurm.conf's own.

        PartitionName lines replace the partition `gpu`. `job_submit` is the text of a Lua script.
        """
        self._daemons.close()
        if job_submit is not None:
            (self.folder / "job_submit.lua").write_text(job_submit)
            lines = ["JobSubmitPlugins=lua", *lines]
        self._write_conf(lines)

        def ready() -> bool:
            listening = is_listening(self._ports["controller"])
            return listening and self.attempt("sinfo").returncode == 0

        def registered() -> bool:
            nodes = self.run("scontrol", "show", "node", ",".join(self._running))
            return "SlurmdStartTime=None" not in nodes

        self._daemons.enter_context(daemon(self.folder, ["slurmctld", "-D"], ready, self.env))
        for node in self._running:
            last = node == self._running[-1]
            started = registered if last else lambda: True
            command = ["slurmd", f"-DN{node}"]
            self._daemons.enter_context(daemon(self.folder, command, started, self.env))

    def stop_controller(self) -> None:
        """With its nodes, until `restart`."""
        self._daemons.close()

    def start(self, stack: ExitStack) -> None:
        self._write_conf(())
        self._start_munge(stack)
        self._start_accounting(stack)
        stack.callback(self._daemons.close)
        self.restart()
        self.add_account("lab", users=["nobody"])
        stack.callback(self.cancel_all)

    def cancel_all(self) -> None:
        if jobs := self.run("squeue", "-h", "-o", "%F").split():
            self.attempt("scancel", *set(jobs))
        self.drain()

    def drain(self) -> None:
        wait_until(lambda: not self.run("squeue", "-h"), timeout=600, pause=0.5)

    def _start_munge(self, stack: ExitStack) -> None:
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(secrets.token_bytes(128))
        command = ["munged", "--foreground", "--force", f"--key-file={key}"]
        command += [f"--socket={self._munge}"]
        command += [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("pid", "seed")]
        stack.enter_context(daemon(self.folder, command, self._munge.exists))

    def _start_accounting(self, stack: ExitStack) -> None:
        folder, ports = self.folder, self._ports
        common = ["--no-defaults", f"--datadir={folder}/database", f"--user={getpass.getuser()}"]
        common += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        # At its start MariaDB deletes all temporary tables that it finds, also another server's.
        common = [*common, f"--tmpdir={folder}"]
        self.run("mariadb-install-db", *common, "--skip-test-db")
        command = ["mariadbd", *common, "--skip-grant-tables", "--bind-address=127.0.0.1"]
        command += [f"--port={ports['database']}", f"--socket={folder}/database.socket"]
        stack.enter_context(daemon(folder, command, lambda: is_listening(ports["database"])))
        settings = {
            "AuthInfo": f"socket={self._munge}",
            "DbdHost": "localhost",
            "DbdPort": ports["dbd"],
            "SlurmUser": getpass.getuser(),
            "PidFile": folder / "slurmdbd.pid",
            "StorageType": "accounting_storage/mysql",
            "StorageHost": "127.0.0.1",
            "StoragePort": ports["database"],
        }
        conf = folder / "slurmdbd.conf"
        conf.touch(0o600)
        conf.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        dbd = daemon(folder, ["slurmdbd", "-D"], lambda: is_listening(ports["dbd"]), self.env)
        stack.enter_context(dbd)
        self.run("sacctmgr", "-i", "add", "cluster", "test")

    def _write_conf(self, lines: Sequence[str]) -> None:
        folder, ports, user = self.folder, self._ports, getpass.getuser()
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": f"{socket.gethostname().split('.')[0]}(127.0.0.1)",
            "SlurmctldPort": ports["controller"],
            "SlurmUser": user,
            "SlurmdUser": user,
            "AuthInfo": f"socket={self._munge}",
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "MessageTimeout": 60,
            "StateSaveLocation": folder / "state",
            "SlurmdSpoolDir": folder / "spool-%n",
            "SlurmctldPidFile": folder / "slurmctld.pid",
            "SlurmdPidFile": folder / "slurmd-%n.pid",
            "SlurmdParameters": "config_overrides",
            "ProctrackType": "proctrack/pgid",
            "TaskPlugin": "task/none",
            "MpiDefault": "none",
            "MailProg": "/bin/true",
            "ReturnToService": 2,
            "GresTypes": "gpu",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU",
            "AccountingStorageType": "accounting_storage/slurmdbd",
            "AccountingStorageHost": "127.0.0.1",
            "AccountingStoragePort": ports["dbd"],
            "AccountingStoragePass": self._munge,
            "AccountingStorageTRES": "gres/gpu",
        }
        lines = [line for line in (*self._lines, *lines) if line and not line.startswith("#")]
        partitions = [line for line in lines if line.startswith("PartitionName=")]
        settings |= dict(line.split("=", 1) for line in lines if line not in partitions)
        scheduler = settings.get("SchedulerParameters")
        settings["SchedulerParameters"] = f"{scheduler},{_PROMPT}" if scheduler else _PROMPT
        text = [f"{key}={value}" for key, value in settings.items()]
        text += [
            f"NodeName=n{number} NodeHostname=localhost NodeAddr=127.0.0.1 "
            f"Port={ports.get(f'n{number}', 100 + number)} "
            f"Sockets=2 CoresPerSocket=16 ThreadsPerCore=1 Gres=gpu:a100:{self._gpus}"
            for number in range(1, self._nodes + 1)
        ]
        text += partitions or [_DEFAULT_PARTITION]
        (folder / "slurm.conf").write_text("\n".join(text) + "\n")
        for index in range(self._gpus):
            (folder / f"gpu{index}").touch()
        devices = f"{folder}/gpu[0-{self._gpus - 1}]"
        (folder / "gres.conf").write_text(f"Name=gpu Type=a100 File={devices}\n")


@contextmanager
def slurm(
    gpus: int = 8, nodes: int = 1, running: int = 1, lines: Sequence[str] = ()
) -> Iterator[Slurm]:
    """`lines` of slurm.conf, such as FAIR_SHARE, hold through every restart."""
    # Not pytest's folder: socket paths must be short, and other users must be able to read it.
    with tempfile.TemporaryDirectory(prefix="slurm-") as name, ExitStack() as stack:
        Path(name).chmod(0o755)
        cluster = Slurm(Path(name), gpus, nodes, running, lines)
        cluster.start(stack)
        yield cluster
