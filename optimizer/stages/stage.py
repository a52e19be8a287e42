"""What the stages of one search share."""

from dataclasses import dataclass

from queuetune.optimizer.archive import Archive
from queuetune.optimizer.evaluation.threads import Evaluator
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.state import SearchState
from queuetune.simulator.experiments.holdout import Split


@dataclass
class Stage:
    _split: Split
    _options: SearchOptions
    _evaluator: Evaluator
    _archive: Archive
    _state: SearchState

    def __post_init__(self) -> None:
        """Where a stage sets up what is its own."""
