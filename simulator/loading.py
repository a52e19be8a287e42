"""Compiling the kernels at a moment of the caller's choosing, and saying so."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from numba.core import event

if TYPE_CHECKING:
    from queuetune.simulator.model.names import Mode, Target
    from queuetune.simulator.model.settings import Settings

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


def ensure_compiled(notify: Callable[[str], None] = lambda _: None) -> None:
    """Load the kernels of a pool, in both modes."""
    announce_compiling(notify)
    _run_one_job("elastic", None, None, True)
    _run_one_job("gang", None, None, True)


def load_for_search(settings: "Settings") -> None:
    """Load the kernels that run configurations and baselines under these settings."""
    _run_one_job(settings.mode, settings.target, _scheduler(settings), True)


def load_scheduler(settings: "Settings") -> None:
    """Load only the kernel that runs a configuration."""
    _run_one_job(settings.mode, settings.target, _scheduler(settings), False)


def _scheduler(settings: "Settings") -> "Target | None":
    return settings.site.scheduler if settings.site else None


@functools.cache
def _run_one_job(
    mode: "Mode | None", target: "Target | None", scheduler: "Target | None", baselines: bool
) -> None:
    from queuetune.simulator.model.config import Config
    from queuetune.simulator.model.settings import Settings
    from queuetune.simulator.model.sites.site import Site
    from queuetune.simulator.model.targets import as_kueue
    from queuetune.simulator.model.workload import Workload
    from queuetune.simulator.simulator import Simulator

    workload, config = Workload.from_columns([0], [1], duration=[1]), Config.single_queue()
    kueue = as_kueue(config, 1) if scheduler == "kueue" else None
    site = Site(gpus=1, scheduler=scheduler, kueue=kueue) if scheduler else None
    simulator = Simulator(workload, Settings(gpus=1, mode=mode, target=target, site=site))
    simulator.run(config)
    for name in simulator.baselines if baselines else ():
        simulator.run(name)
