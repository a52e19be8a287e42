"""Shows long work on standard error: a bar on a terminal, else a line now and then."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

from typer import Exit

import queuetune
from queuetune.base.errors import UnavailableError
from queuetune.cli.render.output import notify, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS, _LOG_SECONDS = 2, 15
_PHASES = {
    "baselines": "Measuring baselines",
    "search": "Searching",
    "measuring": "Measuring the front",
    "done": "Done",
}


@contextmanager
def working(what: str | Callable[[], str]) -> Iterator[None]:
    """If the block takes more than a moment, say what it is doing, and for how long so far."""
    began, ended, on_terminal = time.monotonic(), threading.Event(), sys.stderr.isatty()

    def tick() -> None:
        pause: float = _QUIET_SECONDS
        while not ended.wait(pause):
            doing = what if isinstance(what, str) else what()
            line = f"{doing}: {time.monotonic() - began:.0f} s so far. Ctrl-C stops it."
            print(
                printable(line),
                end="\x1b[K\r" if on_terminal else "\n",
                file=sys.stderr,
                flush=True,
            )
            pause = 1 if on_terminal else _LOG_SECONDS
        if on_terminal and pause != _QUIET_SECONDS:
            print("\x1b[2K", end="", file=sys.stderr, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        ended.set()
        ticker.join()


def announce_compiling() -> None:
    """This imports numba, which takes a moment."""
    from queuetune.simulator import loading

    loading.announce_compiling(notify)


def simulating(what: str | Callable[[], str] = "Simulating") -> AbstractContextManager[None]:
    announce_compiling()
    return working(what)


@contextmanager
def watching() -> Iterator[Callable[["queuetune.Study"], None]]:
    """Gives a study's observer. If the study is cut short, says how to go on."""
    announce_compiling()
    display = _Display()
    try:
        yield display.update
    except KeyboardInterrupt:
        display.close()
        if study := display.study_id:
            notify(f"Stopped; nothing stored is lost. Go on with: queuetune resume {study}")
        raise Exit(130) from None
    except UnavailableError as error:
        if study := display.study_id:
            raise UnavailableError(f"{error} Then go on with: queuetune resume {study}") from None
        raise
    finally:
        display.close()


@contextmanager
def watching_steps() -> Iterator[tuple[Callable[["queuetune.Study"], None], Callable[[str], None]]]:
    """Gives a study's observer, and what to tell of each step that follows the search."""
    with ExitStack() as shown:

        def begin(step: str) -> None:
            shown.close()
            notify(f"{step}…")
            shown.enter_context(working(step))

        yield shown.enter_context(watching()), begin


class _Display:
    def __init__(self) -> None:
        self.study_id: int | None = None
        self._told: set[str] = set()
        self._logged_at = time.monotonic()
        self._bar = _new_bar() if sys.stderr.isatty() else None

    def update(self, study: "queuetune.Study") -> None:
        for notice in study.notices:
            if notice not in self._told:
                self._told.add(notice)
                notify(notice)
        if self.study_id is None:
            self.study_id = study.id
            notify(f"Study {study.id} is running. Ctrl-C stops it and keeps its results.")
            if self._bar:
                self._bar.start()
        elif progress := study.progress:
            phase = _PHASES[progress.phase]
            counts = f"{progress.evaluations:,} tried, {progress.front_size} on the front"
            if self._bar:
                (task,) = self._bar.task_ids
                self._bar.update(
                    task, description=phase, completed=progress.fraction, counts=counts
                )
            elif time.monotonic() > self._logged_at + _LOG_SECONDS:
                self._logged_at = time.monotonic()
                notify(f"{phase}, {progress.fraction:.0%}: {counts}")

    def close(self) -> None:
        if self._bar and self._bar.live.is_started:
            self._bar.stop()


def _new_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description:<19}"),
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[counts]}"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    bar.add_task("Starting", total=1, counts="")
    return bar
