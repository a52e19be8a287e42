"""The settings that the site holds, or that are known not to bear on waits. Any other is named."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    """`*` stands for any letters."""
    return re.compile("|".join(" ".join(patterns).replace("*", ".*").split()), re.IGNORECASE)


UNSET = _any_of(r"\(null.* n/a none no off false 0 0\ssec 0\smin 00:00:00 unlimited infinite")
"""Values that switch a setting off, and so are its default unless `DEFAULTS` has another."""
DEFAULTS = {
    "killwait": "30",
    "maxjobcount": "10000",
    "maxarraysize": "1001",
    "maxbatchrequeue": "5",
    "fairsharedampeningfactor": "1",
    "allowgroups": "all",
    "allowaccounts": "all",
    "allowqos": "all",
    "allocnodes": "all",
    "minnodes": "1",
    "limitfactor": "1.000000",
    "suspendtime": "-1",
}

# A history records what defaults, prologs and time-outs made of each job.
CLUSTER = _any_of(
    # Read into the site, or named in a sentence of their own.
    "Preempt(Type|Mode|ExemptTime|Parameters) JobRequeue Scheduler(Type|Parameters|TimeSlice)",
    "Priority(Type|Flags|FavorSmall|MaxAge|CalcPeriod|DecayHalfLife|SiteFactorParameters)",
    "PriorityWeight(Age|FairShare|JobSize|Partition|QOS|TRES) SelectType SelectTypeParameters",
    # Daemons, logs, security and accounting.
    "Accounting* AcctGather* Auth* Backup* BOOT_TIME Cert* Cluster* Communication* Control* Cred*",
    "Crypto* DataParser* Debug* ExtSensors* FirstJobId GroupUpdate* Hash* Http* JobAcct* JobComp*",
    "JobCredential* KeepAlive* Log* Mail* MaxDBDMsgs MaxJobId MaxNodeCount MessageTimeout Metrics*",
    "MinJobAge MULTIPLE_SLURMD NEXT_JOB_ID Plug* PrivateData Reconfig* Route* Scron* Serializer*",
    "Slurm* StateSave* TCPTimeout TLS* Track* TreeWidth Url* FastSchedule SchedulerPort Dbd*",
    "Storage* PidFile Purge* Archive* Layouts Checkpoint* JobCheckpoint* MsgAggregation*",
    # How a job runs once it has started.
    "AllowSpecResourcesUsage BatchStartTimeout Bcast* Sbcast* CoreSpecPlugin CpuFreq* GresTypes",
    "Def(Mem|CPU|Runtime)* JobDefaults DisableRootJobs EioTimeout Epilog* GetEnvTimeout GpuFreq*",
    "HealthCheck* InactiveLimit Interactive* JobContainer* JobFileAppend KillOnBadExit Launch*",
    "MaxStepCount MaxTasksPerNode Mpi* Namespace* PMIx* PrEp* Proctrack* Prolog* Propagate*",
    "Reboot* Resv(Epilog|Prolog) ReturnToService Salloc* Srun* Switch* Task* TmpFS Unkillable*",
    "UsePam VSizeFactor WaitTime X11* MemLimitEnforce EnforcePartLimits TopologyParam",
    # These count only with SuspendTime, MCSPlugin or NodeFeaturesPlugins, which are named.
    "Resume* Suspend(Exc.*|Program|Rate|Timeout) Power* MCSParameters LicenseParameters",
    # The sections that scontrol prints for cgroup.conf and acct_gather.conf.
    "Allowed* Cgroup* Constrain* Enable* IgnoreSystemd* Max(RAM|Swap|Kmem)* MemorySwappiness",
    "Min(RAM|Kmem)* SignalChildren* Systemd* Energy* Profile* Infiniband* Sysfs*",
)
PARTITION = _any_of(
    "PartitionName Nodes NodeSets Default DefaultTime MaxTime Priority(JobFactor|Tier)? QoS State",
    "TRES TRESBillingWeights Total(CPUs|Nodes) PreemptMode GraceTime Hidden CpuBind Def(Mem|CPU)*",
    "JobDefaults DisableRootJobs (Resume|Suspend)Timeout Alternate NodeIndices",
)
PARTITION_VALUES = _any_of("(OverSubscribe|Shared)=EXCLUSIVE Exclusive=NODE *=GLOBAL")
NODE = _any_of(
    "Node(Name|Addr|Hostname) BcastAddr Port Boards Sockets* CoresPerSocket ThreadsPerCore CPUs",
    "Procs RealMemory MemSpecLimit CoreSpecCount CpuSpecList CpuBind Gres Features? State Reason",
    "Weight TmpDisk",
)
QOS = _any_of(
    "Name ID Descr* Priority Flags UsageFactor GraceTime Preempt* Grp(Jobs|TRES|CPUs|Mem) MaxWall",
    "MaxTRES(PU|PA)? MaxJobs(PU|PA) MaxCPUsPU",
)
QOS_FLAGS = _any_of("OverPartQOS Relative DenyOnLimit PartitionQOS")
ASSOCIATION = _any_of(
    "Cluster Account User Partition Par* Share Priority ID Lineage LFT RGT Descr* Org* Comment",
    "Def* Admin* Coord* WCKeys Flags QOS* Grp(Jobs|TRES|CPUs|Mem) Max(Jobs|TRES|Wall)",
)
ONLY_REFUSING = _any_of(
    "(Max|Grp)Submit* Max(Nodes|CPUs|CPUMins|TRESMins|TRESPerNode|MemPer.*|ArraySize|JobCount)",
    "Min(Nodes|CPUs|TRES) (Allow|Deny)(Groups|Accounts|Qos) AllocNodes RootOnly",
)
"""These turn a job away, and so leave the jobs of a history as they are."""

OPTIONS = {
    "SchedulerParameters": _any_of(
        "bf_(window|max_job_test|job_part_count_reserve|licenses|continue|yield_.*)",
        "requeue_delay preempt_youngest_first s(alloc|batch)_wait_nodes max_(script|submit)_*",
        "nohold_on_prolog_fail kill_invalid_depend (en|dis)able_hetjob_steps disable_job_shrink",
        "step_retry_* ignore_.*_validation no_backup_scheduling allow_zero_lic",
        "bf_max_job_array_resv",
    ),
    "PreemptParameters": _any_of("youngest_first send_user_signal"),
    "SelectTypeParameters": _any_of(
        "CR_(CPU|Core)(_Memory)? CR_Memory CR_ONE_TASK_PER_CORE CR_CORE_DEFAULT_DIST_BLOCK NONE",
        "CR_Pack_Nodes",
    ),
}
PROMPT_ENOUGH = {
    "bf_interval": 30,
    "bf_resolution": 60,
    "sched_interval": 60,
    "batch_sched_delay": 3,
    "sched_min_interval": 2_000_000,
}
"""The model decides at once, so Slurm's pauses are harmless up to these."""
SAME_AS_UNSET = {"default_queue_depth": "100", "bf_max_time": "30", "partition_job_depth": "0"}
