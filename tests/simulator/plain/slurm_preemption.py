"""Slurm's preemption.

Candidates go by QOS priority or tier, then by node count; or the youngest first. A job takes them
until it would fit, and does that twice more: with the last one first, and then those that hold
most of its nodes. Those on its nodes are the victims. If all would not do, there are none.
"""

import math

from tests.simulator.plain.cluster import exact
from tests.simulator.plain.slurm_nodes import Hold


class Preempting:
    def depth(self, qos):
        above = [name for name, x in self.site.qos.items() if qos in x.preempts]
        return max((1 + self.depth(name) for name in above), default=0)

    def terms(self, job):
        """The partition or QOS whose mode and grace hold for a victim, and its rank among them."""
        partition = self.site.partitions.get(job.partition)
        if partition and partition.preempt_mode:
            return partition, partition.tier
        return self.site.qos.get(job.qos), getattr(self.site.qos.get(job.qos), "priority", 0)

    def exempt_until(self, job):
        given = [self.site.qos[name].exempt for name in self.qos_levels(job)]
        return job.since + exact(
            next(x for x in (*given, self.site.preemption.exempt) if x is not None)
        )

    def is_preemptible(self, job):
        mode = getattr(self.site.partitions.get(job.partition), "preempt_mode", None)
        return self.policy not in ("fcfs", "easy", "saf") and bool(mode or self.depth(job.qos))

    def preemption_alarms(self):
        victims = filter(self.is_preemptible, self.running())
        return [time for job in victims for time in (job.evict_at, self.exempt_until(job))]

    def candidates(self, job):
        def outranked(other):
            if any(x.preempt_mode for x in self.site.partitions.values()):
                return self.tier(job.partition) > self.tier(other.partition)
            return other.qos in getattr(self.site.qos.get(job.qos), "preempts", ())

        return [
            x
            for x in self.running()
            if self.is_preemptible(x)
            and outranked(x)
            and x.since < self.now >= self.exempt_until(x)
        ]

    def victims(self, job, plan):
        def order(x):
            own = (
                -x.since if self.site.preemption.youngest_first else (self.terms(x)[1], len(x.held))
            )
            return x.evict_at == math.inf, own, x.number

        near = [x for x in self.candidates(job) if set(x.held) & set(self.usable(job))]
        line = sorted(near, key=order)
        if not (line and self.seats(job, plan, line)):
            return [], None
        for _ in range(3):
            count = next(n for n in range(1, len(line) + 1) if self.seats(job, plan, line[:n]))
            *first, last = taken = line[:count]
            seats = self.seats(job, plan, taken)
            first.sort(key=lambda x, seats=seats: -len(x.held.keys() & seats))
            line = [last, *first, *line[count:]]
        return [x for x in taken if x.held.keys() & seats], seats

    def make_room(self, job, plan):
        """None if the job stays blocked."""
        victims, seats = self.victims(job, plan)
        if not victims:
            return None
        for victim in victims:
            grace = exact(getattr(self.terms(victim)[0], "grace", 0))
            victim.evict_at = min(victim.evict_at, self.now + grace)
        if gone := [victim for victim in victims if victim.evict_at <= self.now]:
            cancelled = [victim for victim in gone if self.is_cancelled(victim)]
            for victim in gone:
                self.evict(victim) if victim not in cancelled else None
            self.try_start(job, plan)
            for victim in cancelled:
                self.evict(victim)
            return "evicted"
        end = max(victim.evict_at for victim in victims) + job.length
        plan.append(Hold(self.now, end, list(seats) * bool(self.site.nodes), self.most_gpus(job)))
        return "pending"

    def is_cancelled(self, job):
        return getattr(self.terms(job)[0], "preempt_mode", None) == "cancel"

    def evict(self, job):
        done, cancelled = job.done + self.now - job.since, self.is_cancelled(job)
        self.stop(job)
        chunk = not cancelled and self.checkpoint_interval
        job.done = done // exact(chunk) * exact(chunk) if chunk else 0
        job.preemptions += 1
        job.wasted += (done - job.done) * job.gpus
        if cancelled:
            job.finish = self.now
        else:
            job.requeued = self.now + exact(self.site.preemption.requeue_delay), self.arrived
