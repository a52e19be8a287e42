"""Published tables and tools' exports, whose columns have names or meanings of their own."""

from dataclasses import replace

import numpy as np

from queuetune.traces.cells.column_names import COMMON, Vocabulary
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.generic import first_known, multiply, open_fields, table_records
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.tables.document import Document


def _layout(name: str, keys: str, changes: Vocabulary, assumption: str = "") -> Format:
    """The common names with some changes, for a table that has all of `keys`."""

    def read(document: Document) -> JobRows:
        if assumption:
            document.log.assume(assumption)
        return table_records(open_fields(document, {**COMMON, **changes}))

    return Format(name, lambda document: document.table.has(*keys.split()), read)


def _read_openb(document: Document) -> JobRows:
    # Pods that are still `Running` have deletion times too, so the phase is left unread.
    vocabulary = {
        **COMMON,
        "job_id": "name",
        "queue": "qos",
        "partition": "",
        "qos": "",
        "milli": "gpumilli",
        "cpu_milli": "cpumilli",
    }
    fields = open_fields(document, vocabulary)
    document.log.assume(
        "Each pod is a job, from scheduling to deletion; gpu_milli is its part of a GPU."
    )
    records = table_records(fields)
    milli = fields.numbers("milli")
    return replace(
        records,
        gpus=multiply(records.gpus, np.nan_to_num(milli, nan=1000)) / 1000,
        cpus=first_known(records.cpus, fields.optional_numbers("cpu_milli") / 1000),
    )


# In both, `queue` is the wait. In Acme's Kalos, `duration` includes that wait.
_BY_TIMESTAMPS = "Run time is end_time minus start_time."
_SENSETIME_KEYS = "gpunum nodenum submittime starttime endtime queue"

# An export adds (Timestamp) to each time's name, and hides user names.
_XDMOD = {
    "job_id": f"localjobid {COMMON['job_id']}",
    **{
        f"{name}_time": f"{name}timetimestamp {name}time"
        for name in ("submit", "eligible", "start", "end")
    },
    "time_limit": "requestedwalltime:s",
    "cluster": "resource",
    "user": "systemusername systemusernamedeidentified user",
    "account": "account principalinvestigator",
    "qos": "qualityofservice",
    "name": "name jobname",
    "memory": "requestedmemory:bytes",
    "state": "exitstate",
}
# Its `nodes` lists them, and it does not say in what unit its memory is.
_PM100 = {
    "gpus": "numgpusalloc numgpusreq",
    "nodes": "numnodesalloc numnodesreq",
    "cpus": "numcoresalloc numcoresreq",
    "memory": "",
    "time_limit": "timelimit:min",
}
_PBS_ATTRIBUTES = {
    "submit_time": "ctime qtime",
    "eligible_time": "etime",
    "start_time": "stime",
    "end_time": "",
    "duration": "resourcesusedwalltime",
    "time_limit": "resourcelistwalltime",
    "gpus": f"resourcelistngpus {COMMON['gpus']}",
    "nodes": "resourcelistnodect",
    "cpus": "resourcelistncpus",
    "memory": "resourcelistmem",
    "user": f"euser jobowner {COMMON['user']}",
}

FORMATS = (
    _layout("xdmod", "localjobid", _XDMOD),
    _layout("xdmod", "submittimetimestamp", _XDMOD),
    _layout("pm100", "numgpusalloc runtime timelimit", _PM100),
    _layout("pbs-table", "stime resourcesusedwalltime", _PBS_ATTRIBUTES),
    _layout("helios", f"{_SENSETIME_KEYS} vc", {"duration": "", "partition": "vc"}, _BY_TIMESTAMPS),
    _layout(
        "acme",
        f"{_SENSETIME_KEYS} gputime",
        {"duration": "", "partition": "", "name": "type"},
        _BY_TIMESTAMPS,
    ),
    Format("alibaba-openb", lambda document: document.table.has("numgpu", "gpumilli"), _read_openb),
    _layout(
        "alibaba-spot",
        "gpurequest workernum submittime duration",
        {
            "gpus": "",
            "gpus_per_node": "gpurequest",
            "cpus": "",
            "cpus_per_node": "cpurequest",
            "user": "organization",
            "partition": "",
            "queue": "jobtype",
        },
        "A job's GPUs are gpu_request times worker_num.",
    ),
    _layout("tiresias", "numgpu submittime duration modelname", {}),
    _layout(
        "pcs",
        "submittime service numjobs",
        {"gpus": "numjobs", "work": "service"},
        "num_jobs is the number of GPUs, and service the run time on one GPU.",
    ),
)
