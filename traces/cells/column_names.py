"""The fields of a job, and the column names that usually hold them."""

import re
import unicodedata
from collections.abc import Mapping

from queuetune.base.durations import UNITS

Vocabulary = Mapping[str, str]
"""For each field, its column keys, best first. `key:unit` gives bare numbers a unit."""

COMMON: Vocabulary = {
    "submit_time": "submittime submit submitted submittedat submittedtime submission submitdate "
    "submissiontime timesubmit arrival arrivaltime arrived arrivedat created createdat createtime "
    "creationtime creationtimestamp queuedat enqueued enqueuedat enqueuetime qtime "
    "timestamp time date",
    "gpus": "gpus numgpus numgpu gpunum ngpus ngpu gpucount numberofgpus totalgpus allocgpus "
    "gpusallocated allocatedgpus gpusrequested requestedgpus reqgpus gpurequest nvidiacomgpu gpu",
    "duration": "duration runtime elapsed elapsedtime runningtime executiontime exectime "
    "jobduration runduration actualruntime walltimeused usedwalltime walltime wallclock",
    "work": "work",
    "time_limit": "timelimit limit walltimelimit requestedtime reqtime requestedwalltime "
    "walltimerequested maxruntime maxtime timeout walltime",
    "start_time": "recordedstart starttime start started startedat startedtime startdate "
    "timestart begin begintime scheduledtime scheduledat",
    "end_time": "endtime end ended endedat enddate timeend finish finishtime finished finishedat "
    "completed completedat completiontime stoptime deletiontime",
    "eligible_time": "eligibletime eligible timeeligible",
    "wait": "wait waittime waitingtime queuewait",
    "gpus_per_node": "gpuspernode gpupernode gpusperworker gpusperpod gpusperreplica",
    "nodes": "nodes numnodes nodenum nnodes nodecount workers workernum replicas numreplicas pods",
    "noise": "noise",
    "job_id": "jobid id job jobnumber taskid appid runid",
    "name": "name jobname taskname runname",
    "user": "user username userid owner submitter",
    "model": "model modelname application",
    "partition": "partition queue queuename vc virtualcluster namespace pool",
    "state": "state status jobstate jobstatus",
    "account": "account accountname team project",
    "qos": "qos priorityclass",
    "gpu_type": "gputype gpumodel gpuproduct acceleratortype",
    "priority": "priority",
    "array": "array arrayid arrayjobid",
    "array_throttle": "arraythrottle throttle",
    "after": "after dependency dependencies dependson",
    "cluster": "cluster clustername",
}
TIME_FIELDS = ("submit_time", "start_time", "end_time", "eligible_time")
LENGTH_FIELDS = ("duration", "work", "time_limit", "wait")
DESCRIPTIVE_FIELDS = (
    "account",
    "qos",
    "gpu_type",
    "priority",
    "array",
    "array_throttle",
    "after",
    "cluster",
)
"""Jobs can be replayed without these, so no fault in them stops a file from being read."""
NUMBER_FIELDS = ("gpus", "gpus_per_node", "nodes", "noise", "speedup")

_HARMLESS_NOTE = re.compile(r"\s*[(\[](utc|gmt|local|count|total|#|x|[-ymdhs:/ ]{7,})[)\]]\s*$")


def key(name: str) -> str:
    """A column's name without letter case, spaces, punctuation or a note such as `(UTC)`."""
    folded = unicodedata.normalize("NFKC", name[:200]).casefold()
    return re.sub(r"[\W_]+", "", _HARMLESS_NOTE.sub("", folded))


def split_unit(name: str) -> tuple[str, str | None]:
    """The key and unit of `runtime_ms`, `Duration (hours)` or `elapsedSeconds`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]).casefold())
    if len(words) < 2 or words[-1] not in UNITS:
        return key(name), None
    return key("".join(words[:-1]).removesuffix("in" if words[-2] == "in" else "")), words[-1]


def keys_of(*vocabularies: Vocabulary) -> set[str]:
    return {
        word.partition(":")[0]
        for vocabulary in vocabularies
        for words in vocabulary.values()
        for word in words.split()
    }
