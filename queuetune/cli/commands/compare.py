"""`compare`."""

from dataclasses import replace
from pathlib import Path

import queuetune
from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.base.files import write_text
from queuetune.cli.options.common import (
    DATABASE,
    INSTALLED,
    AsJson,
    SettingsOptions,
    load_config,
    point_id,
)
from queuetune.cli.options.headings import modelling, option
from queuetune.cli.options.traces import TraceArgument, TraceOptions
from queuetune.cli.render.output import notify, present
from queuetune.cli.render.progress import simulating
from queuetune.simulator.model.names import BASELINES, FACTORS, FIT, TODAY


def compare(
    trace: TraceArgument,
    *,
    config: list[str] | None = option(
        "A change or WFQ configuration, or a stored one's id. Repeatable.", "FILE|POINT"
    ),
    policy: list[str] | None = option("A baseline. Repeatable. [default: all]", "NAME"),
    current: str | None = modelling("What you run today: a baseline or a configuration.", "POLICY"),
    installed: int | None = INSTALLED,
    metric: str = option("What the winner is best at.", "NAME", default="avg_jct"),
    sweep: list[str] | None = option(
        f"Repeat while varying {', '.join(FACTORS)}, all of those, or a setting of the "
        "site such as limits.user.jobs. Repeatable.",
        "FACTOR[=A,B]",
    ),
    nodes_for: str | None = option(
        'Count the nodes to add for these bounds, such as "p90_wait <= 0.5x today".', "PREFERENCE"
    ),
    out: Path | None = option("Plot it all in one file.", "HTML"),
    settings: SettingsOptions,
    reading: TraceOptions,
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Set policies side by side, and ask what if.

    Repeat --site to see what another site or a change would do. The first is today's.
    """
    from queuetune.cli.render.run_tables import print_comparison
    from queuetune.usecases.installed import installed_elsewhere

    sweeps, sources = _read_sweeps(sweep or []), settings.site or []
    own_site, others = sources[:1] or None, sources[1:]
    if current and installed is not None:
        raise InputError("--current and --installed both say what runs today. Give one of them.")
    if FIT in others:
        raise InputError("--site fit stands for today's cluster, so give it before other sites.")
    changes = [*(config or []), *filter(_is_change, others)]
    others = [source for source in others if source not in changes]
    sites = {_short_name(source, others): queuetune.read_site(source) for source in others}
    today = load_config(current, db) if current and not _is_baseline(current) else current
    configs = {_config_name(source, changes): load_config(source, db) for source in changes}
    history = reading.when_needed(trace)
    cluster, jobs = replace(settings, site=own_site).settings(history, installed, db), history()
    if installed is not None:
        sites = installed_elsewhere(queuetune.Database(db), sites, installed, jobs)
    doing = ["Simulating"]
    with simulating(lambda: doing[-1]):
        result = queuetune.compare(
            jobs,
            cluster,
            configs,
            baselines=policy,
            current=today,
            metric=metric,
            sweeps=sweeps,
            sites=sites,
            nodes_for=nodes_for,
            gpus_per_node=reading.gpus_per_node,
            on_progress=doing.append,
        )
    present(result, as_json, print_comparison)
    if out:
        from queuetune.dashboards.sweeps import comparison_page

        write_text(out, comparison_page(result, Path(trace).name))
        notify(f"Wrote {out}")


def _is_change(source: str) -> bool:
    from queuetune.traces.config_file import holds_config

    # A pipe can be read only once.
    return holds_config(source) if Path(source).is_file() else point_id(source) is not None


def _config_name(source: str, sources: list[str]) -> str:
    if source.isdigit():
        return f"config {source}"
    stem = Path(source).stem
    return source if stem == "current" or _is_baseline(stem) else _short_name(source, sources)


def _short_name(source: str, sources: list[str]) -> str:
    stem = Path(source).stem
    return source if [Path(each).stem for each in sources].count(stem) > 1 else stem


def _is_baseline(name: str) -> bool:
    return name == TODAY or any(name in names for names in BASELINES.values())


def _read_sweeps(texts: list[str]) -> dict[str, list[float] | None]:
    sweeps: dict[str, list[float] | None] = {}
    for text in texts:
        name, _, values = text.partition("=")
        try:
            numbers = [seconds_in(x) or float(x) for x in values.split(",")] if values else None
        except ValueError:
            raise InputError(f"--sweep {text}: give plain numbers, as in load=0.5,0.9.") from None
        if text == "all":
            sweeps = dict.fromkeys(FACTORS) | sweeps
        else:
            dashed = name.replace("_", "-")
            sweeps[dashed if dashed in FACTORS else name] = numbers
    return sweeps
