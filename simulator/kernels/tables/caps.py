"""The counters behind a site's caps, and what each profile of job adds to them."""

from collections.abc import Sequence

from queuetune.simulator.kernels.capacity.caps import CAP, Caps
from queuetune.simulator.kernels.tables.profiles import Profile
from queuetune.simulator.kernels.tables.units import UNLIMITED, concatenated, in_units
from queuetune.simulator.model.sites.entitlements import typed
from queuetune.simulator.model.sites.site_rules import Counter, JobRules, asked_of

_Row = tuple[int, int, int]


class CapTables:
    """`types` has, for each profile, the GPU type of each of its layouts, if that has one."""

    def __init__(
        self, pairs: Sequence[tuple[Profile, JobRules]], types: Sequence[Sequence[str | None]]
    ) -> None:
        by_profile = [
            rules.caps | ({("array", job.array): {"jobs": job.throttle}} if job.array else {})
            for job, rules in pairs
        ]
        # A counter that stops nobody need not be kept.
        self._numbers: dict[Counter, dict[str, int]] = {}
        self.counters = 0
        for caps in by_profile:
            for counter, limits in caps.items():
                for resource in limits:
                    if resource not in self._numbers.setdefault(counter, {}):
                        self._numbers[counter][resource] = self.counters
                        self.counters += 1
        jobs = list(zip((job for job, _ in pairs), by_profile, types, strict=True))
        checked = [self._checked(job, caps) for job, caps, _ in jobs]
        unchecked = [self._unchecked(job, caps, kind) for job, caps, own in jobs for kind in own]
        self.caps = Caps(*concatenated(checked, CAP), *concatenated(unchecked, CAP))

    def _checked(self, job: Profile, caps: dict[Counter, dict[str, float]]) -> list[_Row]:
        rows = []
        for counter, limits in caps.items():
            for resource, number in self._numbers.get(counter, {}).items():
                if amount := in_units(resource, asked_of(resource, job.shape)):
                    most = in_units(resource, limits[resource]) if resource in limits else UNLIMITED
                    if job.shape.ran and resource not in ("jobs", "gpus"):
                        # The cap was another when it ran. It takes all that is allowed now.
                        amount = min(amount, most)
                    rows.append((number, amount, most))
        return rows

    def _unchecked(
        self, job: Profile, caps: dict[Counter, dict[str, float]], gpu_type: str | None
    ) -> list[_Row]:
        if gpu_type is None or asked_of(resource := typed(gpu_type), job.shape):
            return []
        numbers = (self._numbers.get(counter, {}).get(resource) for counter in caps)
        return [(x, in_units(resource, job.gpus), UNLIMITED) for x in numbers if x is not None]
