"""The commands that print a Slurm cluster's settings. All only read."""

import shlex

from queuetune.traces.sites.slurm_installed import ANSWER, ASK

ASSOCIATION_COLUMNS = (
    "Cluster,Account,ParentName,User,Partition,Share,Priority,GrpTRES,GrpJobs,MaxJobs,MaxTRES,"
    "MaxWall,QOS,DefaultQOS,GrpTRESMins,GrpTRESRunMins,MaxSubmit,GrpSubmit,GrpWall,GrpJobsAccrue,"
    "MaxJobsAccrue,MaxTRESPerNode,MaxTRESMins,MinPrioThres"
)
# The usual columns differ between releases, so these few are asked for apart.
_RARE_QOS_COLUMNS = "Name,GrpJobsAccrue,MaxJobsAccruePU,MaxJobsAccruePA,MinPrioThres,LimitFactor"
DUMP_COMMANDS = (
    ("scontrol", "show", "config"),
    ("scontrol", "-a", "-o", "show", "partition"),
    ("scontrol", "-a", "-o", "show", "node"),
    ("scontrol", "-o", "show", "reservation"),
    ("sinfo", "-a", "-N", "-o", "%N|%R|%T|%G"),
    ("sacctmgr", "-P", "show", "qos"),
    ("sacctmgr", "-P", "show", "qos", f"format={_RARE_QOS_COLUMNS}"),
    ("sacctmgr", "-P", "show", "assoc", f"format={ASSOCIATION_COLUMNS}"),
)
"""The cluster as it is now. sacctmgr fails where there is no accounting, and the rest will do."""
_PAST_RESERVATIONS = (
    *("sacctmgr", "-P", "show", "reservation", "start=now-365days"),
    "format=Cluster,Name,TimeStart,TimeEnd,NodeNames,TRES,Flags",
)
_ASKING = f"{shlex.join(ASK)} 2>&1 | grep {ANSWER}"
_ALL = "; ".join([_ASKING, *map(shlex.join, (*DUMP_COMMANDS, _PAST_RESERVATIONS))])
# Seconds since 1970 show that they are in UTC, which Slurm's dates do not.
DUMP = f"(export TZ=UTC SLURM_TIME_FORMAT=%s; {_ALL}) > slurm.txt"
