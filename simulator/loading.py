"""Compiling the kernels at a moment of the caller's choosing, and saying so."""

import functools
from collections.abc import Callable

from numba.core import event

from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import Mode, Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.targets import as_teams
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

_NOTICE = "Compiling the simulator. This happens once, and takes some 10 s for each scheduler."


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


def load_scheduler(settings: Settings, *, baselines: bool = False) -> None:
    """Load the kernel that runs a configuration under these settings, and those of `baselines`."""
    _run_one_job(settings.mode, settings.scheduler, settings.pooled, baselines)


@functools.cache
def _run_one_job(mode: Mode | None, rules: Target | None, pooled: bool, baselines: bool) -> None:
    workload, config = Workload.from_columns([0], [1], duration=[1]), Config.single_queue()
    site = as_teams(config, rules, 1) if rules in ("kueue", "volcano") else Site(gpus=1)
    settings = Settings(gpus=1, mode=mode, target=rules, site=None if pooled else site)
    simulator = Simulator(workload, settings)
    simulator.run(config)
    for name in simulator.baselines if baselines else ():
        simulator.run(name)
