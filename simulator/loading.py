"""Compiling the kernels at a moment of the caller's choosing, and saying so."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from numba.core import event

if TYPE_CHECKING:
    from queuetune.simulator.model.settings import Settings

_NOTICE = "Compiling the simulator. This happens once, and takes up to a minute."


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    notify: Callable[[str], None] | None = None

    def on_start(self, _: object) -> None:
        notify, self.notify = self.notify, None
        if notify:
            notify(_NOTICE)

    def on_end(self, _: object) -> None:
        pass


_listener = _FirstCompilation()
event.register("numba:compile", _listener)


def announce_compiling(notify: Callable[[str], None]) -> None:
    """Each scheduler is compiled when it is first used. The next time, say so through `notify`."""
    _listener.notify = notify


def ensure_compiled(
    notify: Callable[[str], None] = lambda _: None, settings: "Settings | None" = None
) -> None:
    """Load the kernels that these settings use, or else those of WFQ on a pool in both modes."""
    from queuetune.simulator.model.config import Config
    from queuetune.simulator.model.settings import Settings
    from queuetune.simulator.model.site import Site
    from queuetune.simulator.model.targets import as_kueue
    from queuetune.simulator.model.workload import Workload
    from queuetune.simulator.simulator import Simulator

    announce_compiling(notify)
    workload, config = Workload.from_columns([0], [1], duration=[1]), Config.single_queue()
    if settings is None:
        for mode in ("elastic", "gang"):
            Simulator(workload, Settings(gpus=1, mode=mode)).run(config)
        return
    site = settings.site and Site(
        gpus=1,
        scheduler=settings.site.scheduler,
        kueue=settings.site.kueue and as_kueue(config, 1),
    )
    tiny = Settings(gpus=1, mode=settings.mode, target=settings.target, site=site)
    simulator = Simulator(workload, tiny)
    simulator.run(config)
    for name in simulator.baselines:
        simulator.run(name)
