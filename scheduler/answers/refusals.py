"""Why a job that is quoted could never run, and which of its names cannot be checked."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from queuetune.base.words import counted, listed, quoted
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Demand, JobSpec
from queuetune.simulator.model.admission import obstacle
from queuetune.simulator.model.sites.placement import names_in, usable_groups
from queuetune.simulator.model.sites.site_rules import (
    DEFAULT_QOS,
    NO_PARTITION,
    job_rules,
    partitions_of,
)
from queuetune.simulator.model.sites.team_rules import node_type
from queuetune.simulator.wording import format_duration

_ROUNDING = 1 + 1e-9
_NAMES = {"partition": "partition", "qos": "QOS", "gpu_type": "GPU type", "account": "account"}


class Refusals:
    """For the cluster as it is now. A scheduler would refuse such a job, or never start it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._spec, self._site = cluster, cluster.spec, cluster.spec.terms.whole

    def of(self, job: Demand) -> str | None:
        """A clause, such as `it needs 9 GPUs, but the cluster has 8`."""
        if why := self._too_long(job):
            return why
        if self._spec.mode == "elastic":
            return None
        return self._unknown_name(job) or self._too_many_nodes(job) or self._no_room(job)

    def doubts(self, job: Demand) -> Iterator[str]:
        """Notices on a job that is not refused."""
        if not self._spec.watched:
            return
        # On a private cluster, these would tell what other users' jobs have asked for.
        for field, noun in () if self._spec.private else _NAMES.items():
            names = names_in(getattr(job, field))
            for name in (x for x in names if x.lower() not in map(str.lower, self._listed[field])):
                if (used := self._used(field)) and name not in used:
                    yield (
                        f"No recent job has the {noun} {quoted(name)}, so it may not exist. "
                        f"They have {listed(sorted(used))}."
                    )
        run, default = self.stated_run(job), self.default_limit(job)
        if run and default and not job.time_limit and run > default:
            yield f"Give it a time limit, or it is ended after {format_duration(default)}."

    def stated_run(self, job: Demand) -> float | None:
        return job.duration or (job.work and job.work / self._spec.speedup(job.model, job.gpus))

    def default_limit(self, job: Demand) -> float | None:
        """What the site gives a job that asks for none."""
        return job_rules(self._site, job.user, job.account, job.qos, job.partition).default_time

    def longest_limit(self, job: Demand) -> float:
        """In any of its partitions."""
        site = self._site
        return max(
            min(
                job_rules(site, job.user, job.account, job.qos, name).max_wall,
                site.partitions.get(name, NO_PARTITION).max_time or site.max_time or math.inf,
            )
            for name in partitions_of(site, job.partition)
        )

    def _too_long(self, job: Demand) -> str | None:
        run, limit, most = self.stated_run(job), job.time_limit, self.longest_limit(job)
        for asked, allowed, words in (
            (run, most, "it runs for {}, but its time limit may be at most {}"),
            (limit, most, "its time limit is {}, but it may ask for at most {}"),
            (run, limit, "it runs for {}, but its time limit is {}"),
        ):
            if asked and allowed and asked > allowed * _ROUNDING:
                return words.format(format_duration(asked), format_duration(allowed))
        return None

    def _unknown_name(self, job: Demand) -> str | None:
        """A site that was fitted, or written by hand, may lack names that real jobs have."""
        if self._site.scheduler != "slurm":
            return None
        for field, names in (("partition", names_in(job.partition)), ("qos", [job.qos])):
            known = self._listed[field]
            for name in filter(None, names if known else ()):
                if name not in known and name not in self._used(field):
                    noun = "GPU partition" if field == "partition" else _NAMES[field]
                    right = listed(
                        sorted(known if self._spec.private else known | self._used(field))
                    )
                    return f"the cluster has no {noun} {quoted(name)}, only {right}"
        return None

    def _too_many_nodes(self, job: Demand) -> str | None:
        if not job.nodes:
            return None
        site, asked = self._site, counted(job.nodes, "node")
        if site.nodes:
            kind = node_type(site, job.gpu_type)
            usable = (usable_groups(site, x, kind) for x in partitions_of(site, job.partition))
            groups = ([site.nodes[index] for index in indices] for indices in usable)
            most = max(sum(group.count for group in some if group.gpus) for some in groups)
            if job.nodes > most > 0:
                return f"it asks for {asked}, but can get at most {most:,}"
        if job.nodes > math.ceil(job.gpus):
            return f"it asks for {asked} and {counted(job.gpus, 'GPU')}, but needs a GPU on each"
        return None

    def _no_room(self, job: Demand) -> str | None:
        if job.gpus > self._spec.gpus:
            return f"it needs {counted(job.gpus, 'GPU')}, but the cluster has {self._spec.gpus:,}"
        site, asked = self._site, self._spec.terms.request(job, ran=False)
        why = obstacle(site, asked._replace(time_limit=job.time_limit or 0))
        if why and job.gpu_type and self._listed["gpu_type"]:
            kind, homes = node_type(site, job.gpu_type), partitions_of(site, job.partition)
            groups = (site.node_groups[x] for name in homes for x in usable_groups(site, name, ""))
            types = sorted({group.type for group in groups if group.gpus and group.type})
            if types and not any(usable_groups(site, name, kind) for name in homes):
                name = quoted(job.gpu_type)
                return f"no node that it may use has the GPU type {name}, only {listed(types)}"
        return why

    @cached_property
    def _listed(self) -> dict[str, set[str]]:
        """By field, the names that the site has. None where it says nothing of them."""
        site, teams = self._site, self._site.kueue or self._site.volcano
        homes = {name for group in site.gpu_nodes for name in group.partitions}
        if not (site.nodes and all(group.partitions for group in site.gpu_nodes)):
            homes |= site.partitions.keys()
        qos = {each.name for each in teams.priority_classes} if teams else set(site.qos)
        return {
            "partition": homes,
            "qos": qos | {DEFAULT_QOS} if site.qos else qos,
            "gpu_type": {group.type for group in site.gpu_nodes if group.type},
            "account": {queue.name for queue in teams.queues} if teams else set(site.accounts),
        }

    def _used(self, field: str) -> set[str]:
        """By the jobs that the cluster remembers. A held one may be held for that very name."""
        return set(chain.from_iterable(map(names_in, {getattr(x, field) for x in self._real_jobs})))

    @cached_property
    def _real_jobs(self) -> list[JobSpec]:
        cluster = self._cluster
        jobs = chain(cluster.ledger.jobs.values(), cluster.engaged.values())
        return [job.spec for job in jobs if job.spec.gpus]
