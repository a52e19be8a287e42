"""The command line. Command modules import heavy code inside their functions, to start fast."""

import atexit
import errno
import gc
import io
import sys
from contextlib import suppress
from importlib import import_module

import typer

from queuetune.base.errors import InputError, UnavailableError, explain_validation
from queuetune.cli.options.groups import expand_groups

# Command name, then `module:function` in commands/, in the order that --help lists them.
COMMANDS: dict[str, str] = {
    "demo": "demo:demo",
    "inspect": "inspect:inspect",
    "generate": "generate:generate",
    "site fit": "site:fit",
    "site read": "site:read",
    "site show": "site:show",
    "optimize": "optimize:optimize",
    "studies": "studies:studies",
    "show": "studies:show",
    "advise": "advise:advise",
    "follow-up": "advise:follow_up",
    "query": "query:query",
    "resume": "optimize:resume",
    "simulate": "simulate:simulate",
    "compare": "compare:compare",
    "backtest": "backtest:backtest",
    "report": "report:report",
    "export": "export:export",
    "check-volcano": "export:check_volcano",
    "route": "route:route",
    "serve": "serve:serve",
    "watch slurm": "watch:slurm",
    "watch kueue": "watch:kueue",
    "eta": "watch:eta",
    "cluster": "clusters:cluster",
    "clusters": "clusters:clusters",
    "quote": "jobs:quote",
    "submit": "jobs:submit",
    "jobs": "jobs:jobs",
    "cancel": "jobs:cancel",
    "logs": "jobs:logs",
    "retune": "clusters:retune",
    "worker": "worker:worker",
}
GROUPS = {
    "site": "Describe the cluster as it runs today: its nodes, caps and priorities.",
    "watch": "Mirror a real queue, to tell its users when their jobs will finish.",
}


def build_app() -> typer.Typer:
    app = typer.Typer(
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
    for name, home in COMMANDS.items():
        module, function = home.split(":")
        command = getattr(import_module(f"{__name__}.commands.{module}"), function)
        group, _, word = name.rpartition(" ")
        groups[group].command(word)(expand_groups(command))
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
    from queuetune.cli.render.output import printable

    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(2)
