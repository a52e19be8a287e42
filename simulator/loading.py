"""Compiling the kernels at a moment of the caller's choosing, and saying so."""

from collections.abc import Callable
from functools import lru_cache

from numba.core import event

from queuetune.simulator.kernels.memory import play
from queuetune.simulator.kernels.rules import Policy, Rulebook, baselines_under
from queuetune.simulator.kernels.tables.jobs import JobTables
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

_NOTICE = "Compiling the simulator. This happens once, and takes some 20 s for each scheduler."


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    tell: Callable[[str], None] | None = None

    def on_start(self, _: object) -> None:
        tell, self.tell = self.tell, None
        if tell:
            tell(_NOTICE)

    def on_end(self, _: object) -> None:
        pass


_listener = _FirstCompilation()
event.register("numba:compile", _listener)


def announce_compiling(notify: Callable[[str], None]) -> None:
    """Each scheduler is compiled when it is first used. The next time, say so through `notify`."""
    _listener.tell = notify


@lru_cache(maxsize=32)
def load_scheduler(settings: Settings, *, baselines: bool = False) -> None:
    """Load the kernel that runs a configuration under these settings, and those of `baselines`."""
    job = Workload.from_columns([0], [1], duration=[1])
    settings = settings.replace(estimates="exact", predict_on="exact", in_force=None).resolved(job)
    tables = JobTables(job, settings)
    rulebook = Rulebook(tables, tables.site)
    policies: list[Policy] = [Config.single_queue(), *baselines_under(settings) * baselines]
    for policy in policies:
        # No job is awaited, so it does not matter whether the site would admit this one.
        play(rulebook.prepare(policy)(tables.jobs, None), tables.jobs, awaited=slice(0))
