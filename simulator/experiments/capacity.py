"""What more nodes would buy."""

from queuetune.base.value import Value
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.trust import Grade
from queuetune.simulator.experiments.resizing import Unit
from queuetune.simulator.model.sites.nodes import NodeGroup

HALF_THE_WAIT = "wait <= 0.5x today"


class NodeCount(Value):
    """The fewest added nodes that meet a preference."""

    count: int | None
    """0 if it is met already, and null if no number of nodes would meet it."""
    low: int | None = None
    high: int | None = None
    """With `low`, the counts at the ends of the figures' 95% intervals, over stretches of the
    history and replicas. Null if at that end no number would meet it."""
    added_gpus: int | None = None
    nodes: tuple[NodeGroup, ...] = ()
    """Those to add. Empty where GPUs are counted."""
    figures: dict[str, float]
    """Of the metrics that are bounded, with `count` added; if that is null, with nodes to spare."""
    obstacle: str | None = None
    """If `count` is null, why: such as the cap that holds jobs back."""


class NodesNeeded(NodeCount):
    preference: str
    """As it was understood, with today's figures filled in."""
    unit: Unit
    """What is counted."""
    today: dict[str, float]
    """The bounded metrics on today's cluster."""
    with_more_demand: NodeCount
    """The same with a quarter more jobs, from new users. Bounds still go by today's figures."""
    summary: str
    """The answer in sentences."""


class CapacityStep(Value):
    added: int
    added_gpus: int
    avg_wait: PairedGain | None
    p90_wait: PairedGain | None
    """Null, like `avg_wait`, if some job never starts."""


class Capacity(Value):
    unit: Unit
    """`GPU` where neither the site nor the history shows the size of a node."""
    today: int
    """How many there are."""
    steps: tuple[CapacityStep, ...]
    nodes_needed: NodesNeeded
    sentence: str
    """The answer for a director."""
    trust: Grade
    replicas: int
    """Each figure is a mean over this many copies of the history. A close count took more."""
    notes: tuple[str, ...]
    """What was assumed."""


class Worth(Value):
    """The added nodes that would give a change's gain, under today's policy."""

    unit: Unit
    count: int | None
    """Null if no number of nodes would."""
