"""The command line. Command modules import heavy code inside their functions, to start fast."""

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import chain
from typing import Any

import typer
from typer.core import TyperGroup

from queuetune.base.errors import InputError, UnavailableError, explain_validation
from queuetune.cli.options.groups import expand_groups
from queuetune.cli.options.headings import CommandWithHeadings
from queuetune.cli.render.output import notify

# Each `module.function` of commands/, in the order of an operator's work, as --help lists them.
COMMANDS = {
    "Start": (
        "demo.demo",
        "review.review",
        "inspect.inspect",
        "explain.explain",
        "generate.generate",
    ),
    "Describe your cluster": ("site.fit", "site.read", "site.show"),
    "Search and choose": ("optimize.optimize", "advise.advise", "query.query", "report.report"),
    "Ask what if": ("simulate.simulate", "compare.compare"),
    "Apply a change": ("export.export", "advise.follow_up", "export.check_volcano", "route.route"),
    "Predict finish times": ("backtest.backtest", "watch.slurm", "watch.kueue", "jobs.eta"),
    "Go back to a study": ("studies.studies", "studies.show", "optimize.resume"),
    "Keep a live cluster": ("clusters.cluster", "clusters.clusters", "clusters.retune"),
    "Run jobs on it": ("jobs.quote", "jobs.submit", "jobs.jobs", "jobs.cancel", "jobs.logs"),
    "Run the service": ("serve.serve", "worker.worker"),
}
# The modules whose name is the first word of their commands.
GROUPS = {
    "site": "Describe the cluster as it runs today: its nodes, caps and priorities.",
    "watch": "Mirror a real queue, to tell its users when their jobs will finish.",
}


def _load(home: str) -> tuple[str, Callable[..., None]]:
    """A command's words, and its function."""
    module, function = home.split(".")
    words = f"{module} {function}" if module in GROUPS else function.replace("_", "-")
    return words, getattr(import_module(f"{__name__}.commands.{module}"), function)


class _App(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, homes in COMMANDS.items():
            rows = [(f"{x:<13}", str(run.__doc__).split("\n")[0]) for x, run in map(_load, homes)]
            with formatter.section(heading):
                formatter.write_dl(rows)


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_App,
        help="Tune a shared GPU cluster's queues for speed, fairness and predictable finish "
        "times. Start with: queuetune demo",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_common_options)
    groups = {"": app}
    for name, summary in GROUPS.items():
        groups[name] = typer.Typer(help=summary, no_args_is_help=True, rich_markup_mode=None)
        app.add_typer(groups[name], name=name)
    for words, command in map(_load, chain(*COMMANDS.values())):
        group, _, word = words.rpartition(" ")
        groups[group].command(word, cls=CommandWithHeadings)(expand_groups(command))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"queuetune {version('queuetune')}")
        raise typer.Exit


def _common_options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Bad input exits with 2 and one message."""
    # Imports make many objects and no garbage, so looking for it slows both start and exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Nothing here needs OpenBLAS's threads, which spin on every core when NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once it has freed so large a block, glibc keeps a run's memory for the next run.
    bytes(16 << 20)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show ≤, or a user's name, should still get the rest.
        sys.stdout.reconfigure(errors="replace")
    try:
        try:
            build_app()(arguments, prog_name="queuetune")
        finally:
            with suppress(BrokenPipeError):
                sys.stdout.flush()
    except (InputError, UnavailableError) as error:
        _refuse(str(error))
    except ValueError as error:
        from pydantic import ValidationError

        if not isinstance(error, ValidationError):
            raise
        _refuse(explain_validation(error))
    except OSError as error:
        if error.filename is not None:
            _refuse(f"Cannot use {error.filename}: {error.strerror}.")
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        # Python would try to write what is left once more as it exits.
        sys.stdout = io.StringIO()
        _refuse(f"Cannot write the output: {error.strerror}.")


def _refuse(message: str) -> None:
    notify(f"Error: {message}")
    sys.exit(2)
