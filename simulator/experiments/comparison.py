"""The results of setting policies side by side."""

from queuetune.base.value import Value
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site


class SweepStep(Value):
    value: float
    results: dict[str, Evaluation]
    """By policy."""
    winner: str | None
    """The best policy among those that meet the stability constraint, if any does."""


class Sweep(Value):
    """The same comparison at several values of one factor."""

    factor: str
    label: str
    steps: list[SweepStep]

    @property
    def winner_changes(self) -> bool:
        return len({step.winner for step in self.steps}) > 1


class Waits(Value):
    """Seconds from submission to the first start."""

    mean: float
    percentiles: list[float]
    """The 0th to the 100th."""
    mean_by_width: dict[str, float]


class WaitCheck(Value):
    """Simulated waits beside the real scheduler's, over the jobs whose start was recorded."""

    jobs: int
    recorded: Waits
    simulated: dict[str, Waits]
    closest: str
    """Today's policy on a site. With none, the baseline whose percentiles lie nearest to the
    recorded ones, which may still be far: `trust` says how far."""


class Comparison(Value):
    settings: Settings
    jobs: int
    metric: str
    """What winners are chosen on."""
    current: str | None
    """The policy that stands for today's cluster."""
    results: dict[str, Evaluation]
    winner: str | None
    sweeps: list[Sweep]
    waits: WaitCheck | None
    trust: Trust
    other_sites: dict[str, Site]
    """The sites that are compared with that of `settings`, by their names in `results`."""
    notices: list[str]
