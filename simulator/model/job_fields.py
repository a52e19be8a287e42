"""The table of a job's fields. Each attribute of `JobColumns` is one row.

A new field is a new row, at the end. From the row alone, a `Workload` checks, holds and stores
it, tables are read by its spellings or by --map, and `write_trace` writes it. If it is `asked`,
live requests take it too: see `job_requests.py`. Only a scheduler's own format needs a line in
its reader. A new kind also needs a case in `Fields.read`, which turns a table's cells into values.
"""

# ruff: noqa: RUF009 (`row` makes a dataclass field)

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from queuetune.base.arrays import Flags, Floats, Texts
from queuetune.simulator.model.names import MAX_CPUS, MAX_GPUS, MAX_MEMORY, MAX_SECONDS

MIN_GPUS = 1e-3
MIN_SECONDS = 1e-9

Kind = Literal["text", "mark", "number", "count", "instant", "length", "memory"]
"""A count is a whole number. An instant and a length are seconds, and memory is MiB."""

_RANGES: dict[Kind, tuple[float, float]] = {
    "mark": (0, 1),
    "instant": (-MAX_SECONDS, MAX_SECONDS),
    "length": (MIN_SECONDS, MAX_SECONDS),
    "memory": (1e-6, MAX_MEMORY),
}


@dataclass(frozen=True)
class JobField:
    kind: Kind
    meaning: str = ""
    within: tuple[float, float] | None = None
    """Left out: the range of its kind."""
    or_none: bool = False
    """In a workload it may also be 0."""
    spellings: str = ""
    """Other names of its column, best first, in lower case and without punctuation."""
    required: bool = False
    """Every job has a value."""
    in_files: bool = True
    """False for what only queuetune itself works out."""
    descriptive: bool = False
    """Jobs can be replayed without it, so no fault in it stops a file from being read."""
    asked: bool = False
    """Whoever submits a job states it, to any scheduler."""

    @property
    def range(self) -> tuple[float, float]:
        return self.within or _RANGES[self.kind]

    @property
    def unknown(self) -> Any:
        return {"text": "", "mark": False}.get(self.kind, math.nan)

    @property
    def dtype(self) -> type:
        return {"text": object, "mark": np.bool_}.get(self.kind, np.float64)

    def all_unknown(self, count: int) -> NDArray[Any]:
        """A column that is read-only, and takes no memory."""
        return np.broadcast_to(np.array(self.unknown, self.dtype), count)

    def where_valid(self, values: NDArray[Any]) -> NDArray[Any]:
        """The column, in which the numbers that the field cannot have are unknown."""
        if self.dtype is not np.float64:
            return values
        low, high = self.range
        whole = values % 1 == 0 if self.kind == "count" else True
        return np.where((values >= low) & (values <= high) & whole, values, np.nan)


def row(kind: Kind, meaning: str = "", **more: Any) -> Any:
    """Declares a column, with the arguments of JobField. Left out, it is unknown for every job."""
    return dataclasses.field(default=None, metadata={"row": JobField(kind, meaning, **more)})


def rows_of(columns: type) -> dict[str, JobField]:
    declared = dataclasses.fields(columns)
    return {each.name: each.metadata["row"] for each in declared if each.metadata}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JobColumns:
    """One value for each job. Stored workloads' digests depend on the order of these rows."""

    job_id: Texts = row("text", spellings="id job jobnumber taskid appid runid")
    submit_time: Floats = row(
        "instant",
        "When the job could first be scheduled.",
        spellings="submit submitted submittedat submittedtime submission submitdate "
        "submissiontime timesubmit arrival arrivaltime arrived arrivedat created createdat "
        "createtime creationtime creationtimestamp queuedat enqueued enqueuedat enqueuetime qtime "
        "timestamp time date",
        required=True,
    )
    gpus: Floats = row(
        "number",
        "The job's full width.",
        within=(MIN_GPUS, MAX_GPUS),
        or_none=True,
        spellings="numgpus numgpu gpunum ngpus ngpu gpucount numberofgpus totalgpus allocgpus "
        "gpusallocated allocatedgpus gpusrequested requestedgpus reqgpus gpurequest nvidiacomgpu "
        "gpu",
        required=True,
    )
    work: Floats = row(
        "length", "Seconds on one GPU.", within=(MIN_SECONDS, MAX_SECONDS * MAX_GPUS), required=True
    )
    duration: Floats = row(
        "length",
        "Seconds at full width.",
        spellings="runtime elapsed elapsedtime runningtime executiontime exectime jobduration "
        "runduration actualruntime walltimeused usedwalltime walltime wallclock",
        required=True,
    )
    time_limit: Floats = row(
        "length",
        "The most seconds it may run at full width.",
        spellings="limit walltimelimit requestedtime reqtime requestedwalltime walltimerequested "
        "maxruntime maxtime timeout walltime",
        asked=True,
    )
    recorded_start: Floats = row(
        "instant",
        "When the real scheduler started the job.",
        spellings="starttime start started startedat startedtime startdate timestart begin "
        "begintime scheduledtime scheduledat",
    )
    noise: Floats = row(
        "number", "The standard normal draw behind the job's noisy estimate.", within=(-10, 10)
    )
    model: Texts = row("text", "Names the job's speed-up curve.", spellings="modelname application")
    user: Texts = row("text", spellings="username userid owner submitter", asked=True)
    name: Texts = row("text", spellings="jobname taskname runname", asked=True)
    account: Texts = row(
        "text",
        "The Slurm account, or the team's queue: on Kueue, its ClusterQueue.",
        spellings="accountname team project",
        descriptive=True,
        asked=True,
    )
    qos: Texts = row(
        "text",
        "The Slurm QOS, or the name of the Kubernetes priority class.",
        spellings="priorityclass",
        descriptive=True,
        asked=True,
    )
    partition: Texts = row(
        "text", spellings="queue queuename vc virtualcluster namespace pool", asked=True
    )
    gpu_type: Texts = row(
        "text", spellings="gpumodel gpuproduct acceleratortype", descriptive=True, asked=True
    )
    nodes: Floats = row(
        "count",
        "How many nodes share the job's GPUs. Left out: as few as they allow.",
        within=(1, MAX_GPUS),
        spellings="numnodes nodenum nnodes nodecount workers workernum replicas numreplicas pods",
        asked=True,
    )
    # Slurm's is the outcome of its policy, not an input to it.
    priority: Floats = row(
        "number", "Higher goes first.", within=(-(2**32), 2**32), descriptive=True
    )
    array: Texts = row(
        "text",
        "The id that the tasks of one job array share.",
        spellings="arrayid arrayjobid",
        descriptive=True,
    )
    array_throttle: Floats = row(
        "count",
        "How many tasks of the job's array may run at once.",
        within=(1, 2**32),
        spellings="throttle",
        descriptive=True,
    )
    after: Texts = row(
        "text",
        "The ids of the jobs and arrays that must finish first, with commas between them.",
        spellings="dependency dependencies dependson",
        descriptive=True,
    )
    background: Flags = row(
        "mark",
        "The job competes and is charged by fair-share, but is not scored or predicted. "
        "A job with no GPUs always is.",
        in_files=False,
    )
    cut_short: Flags = row(
        "mark",
        "`duration` is only a part of the real run, so nothing is learned from it.",
        in_files=False,
    )
    past_use: Floats = row(
        "number",
        "Seconds of this job's resources, decayed, that were used before the first job.",
        within=(0, np.finfo(float).max),
        in_files=False,
    )
    cpus: Floats = row(
        "number",
        "The CPUs of the whole job.",
        within=(1e-3, MAX_CPUS),
        spellings="numcpus numcpu cpunum ncpus ncpu cpucount totalcpus alloccpus allocatedcpus "
        "cpusrequested requestedcpus reqcpus cpurequest cpucores numcores cores cpu",
        descriptive=True,
        asked=True,
    )
    time_held: Floats = row(
        "length",
        "Seconds from the job's submission to `submit_time`, in which it was not yet eligible.",
        descriptive=True,
    )
    memory: Floats = row(
        "memory",
        "The memory of the whole job, in MiB.",
        spellings="mem memoryrequest requestedmemory reqmem memreq memalloc allocmem ram",
        descriptive=True,
        asked=True,
    )
    reservation: Texts = row(
        "text", "The advance reservation that it ran in.", spellings="resv", descriptive=True
    )
    lost_runs: Texts = row(
        "text",
        "Runs that were preempted, before the one that `duration` is of: for each, the seconds "
        "that it ran and those until the next began, as in `600+90,1200+30`.",
        descriptive=True,
    )
    kubernetes_kind: Texts = row(
        "text", "The kind of object that was queued, such as Job or Pod.", descriptive=True
    )


FIELDS = rows_of(JobColumns)
