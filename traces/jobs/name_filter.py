"""Keeping the jobs of some partitions, users or the like. A wrong name gets the right ones."""

import difflib
from collections import Counter
from dataclasses import dataclass

from queuetune.base.arrays import Flags, Texts
from queuetune.base.errors import InputError
from queuetune.base.words import listed
from queuetune.simulator.model.sites.placement import names_in
from queuetune.traces.cells.labels import among

_MOST_LISTED = 20
_MOST_COMPARED = 10_000


class WrongNameError(InputError):
    """`details` has the option, and the names that it could take with their jobs, for a page."""

    def __init__(self, cause: str, option: str, choices: dict[str, int]) -> None:
        self.details = {"option": option, "choices": dict([*choices.items()][:_MOST_LISTED])}
        super().__init__(f"{cause} Choose from {listed(choices, _MOST_LISTED)}.")


@dataclass(frozen=True)
class NameFilter:
    noun: str
    option: str
    """Its field of ReadOptions."""
    values: Texts
    wanted: tuple[str, ...]

    def rows(self, useful: Flags) -> Flags:
        """Those that pass. `useful` are the GPU jobs that the filters before it have left."""
        present = set(self.values) - {""}
        if not present:
            flag, field = self.option[:-1].replace("_", "-"), self.noun.lower().replace(" ", "_")
            raise InputError(
                f"The trace names no {self.noun}s. Drop --{flag}, or add --map {field}=COLUMN."
            )
        members = {value: self._names_in(value) for value in present}
        known = set().union(*members.values())
        names = {x for text in self.wanted for x in ([text] if text in known else text.split(","))}
        rows = among(self.values, {x for x in present if names & {x, *members[x]}})
        if absent := sorted(names - known - present):
            choices = self._choices(useful, absent[0]) or dict.fromkeys(sorted(known), 0)
            raise WrongNameError(
                f"No job has the {self.noun} {listed(absent)}.", self.option, choices
            )
        if not (rows & useful).any() and (choices := self._choices(useful, min(names))):
            cause = f"No GPU job that is kept has the {self.noun} {listed(sorted(names))}."
            raise WrongNameError(cause, self.option, choices)
        return rows

    def _names_in(self, value: str) -> set[str]:
        """A job may list several partitions or GPU types, and then has each of them."""
        return set(names_in(value)) if self.option in ("partitions", "gpu_types") else {value}

    def _choices(self, useful: Flags, typed: str) -> dict[str, int]:
        """Each name's jobs. Those that are spelled nearly as typed come first, then the busiest."""
        jobs: Counter[str] = Counter()
        for value, count in Counter(filter(None, self.values[useful])).items():
            jobs.update(dict.fromkeys(self._names_in(value), count))
        busiest = sorted(jobs, key=lambda name: (-jobs[name], name))
        folded = {name.lower(): name for name in reversed(busiest[:_MOST_COMPARED])}
        near = difflib.get_close_matches(typed[:100].lower(), folded, cutoff=0.75)
        return {name: jobs[name] for name in [*map(folded.__getitem__, near), *busiest]}
