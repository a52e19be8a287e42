"""Compiling the kernels at a moment of the caller's choosing."""

from collections.abc import Callable

from numba.core import event


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify: Callable[[str], None] | None = notify

    def on_start(self, _: object) -> None:
        if self._notify:
            self._notify("Compiling the simulator. This happens once, and takes about a minute.")
        self._notify = None

    def on_end(self, _: object) -> None:
        pass


def ensure_compiled(notify: Callable[[str], None] = lambda _: None) -> None:
    """Load the kernels. If they must be compiled first, say so through `notify`."""
    from queuetune.simulator.model.settings import Settings
    from queuetune.simulator.model.workload import Workload
    from queuetune.simulator.simulator import Simulator

    with event.install_listener("numba:compile", _FirstCompilation(notify)):
        Simulator(Workload.from_columns([0], [1], duration=[1]), Settings(gpus=1)).run("fcfs")
