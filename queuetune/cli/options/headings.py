"""A command's help leads with the options that most people need. The rest go under headings."""

from functools import partial
from typing import Any

from typer import Option
from typer.core import TyperCommand

_EXPERT, _STORAGE = _LAST = "For experts", "Where results are kept"


def option(
    help: str, metavar: str | None = None, *, default: Any = None, flag: str = "", **more: Any
) -> Any:
    """The default of a command's parameter, or of a group's field. `more` is for Typer."""
    return Option(default, *flag.split(), help=help, metavar=metavar, **more)


choosing = partial(option, rich_help_panel="Choosing the history's jobs")
parsing = partial(option, rich_help_panel="Reading the history")
modelling = partial(option, rich_help_panel="The model")
on_site = partial(option, rich_help_panel="On a site")
kubernetes = partial(option, rich_help_panel="For Kubernetes")
slurm = partial(option, rich_help_panel="For Slurm")
expert = partial(option, rich_help_panel=_EXPERT)
storage = partial(option, rich_help_panel=_STORAGE)


class CommandWithHeadings(TyperCommand):
    """Typer shows headings only through Rich, which would make --help slow."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            heading = getattr(parameter, "rich_help_panel", None)
            heading = heading or f"{parameter.param_type_name.title()}s"
            if row := parameter.get_help_record(ctx):
                sections.setdefault(heading, []).append(row)
        for heading in sorted(sections, key=lambda heading: heading in _LAST):
            if rows := sections[heading]:
                with formatter.section(heading):
                    formatter.write_dl(rows, col_max=24)
