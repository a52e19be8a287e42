"""`export` and `check-volcano`."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

import queuetune
from queuetune.base.errors import InputError
from queuetune.cli.options.common import DATABASE, AsJson, SettingsOptions, point_id
from queuetune.cli.options.groups import given, parse_as
from queuetune.cli.options.headings import expert, kubernetes, option, slurm
from queuetune.cli.options.traces import TraceOptions
from queuetune.cli.render.output import notify, print_json, print_table, say
from queuetune.cli.render.progress import simulating
from queuetune.simulator.model.names import FIT, NO_SITE, ExportFormat

if TYPE_CHECKING:
    from queuetune.exporters.result import Export

_MAX_FILE_BYTES = 1_000_000


@dataclass(frozen=True)
class ExportFlags:
    """The fields of ExportOptions. Their defaults live there."""

    prefix: str | None = expert("Starts every name. [default: wfq]")
    gpu_resource: str | None = expert("[default: nvidia.com/gpu; on Slurm, gpu]", "NAME")
    namespace: list[str] | None = kubernetes(
        "Route this namespace's jobs. Repeatable. [default: default; in an overlay, all]", "NAME"
    )
    deadline: float | None = kubernetes(
        "Stop a Kubernetes job at this multiple of its estimate.", "FACTOR"
    )
    webhook_url: str | None = kubernetes("The router's address, if outside the cluster.", "URL")
    volcano_conf: str | None = kubernetes("Your scheduler's configuration, to merge into.", "FILE")
    overlay: bool | None = expert(
        "Add priority points to the site's own rules. [default: with a site]",
        flag="--overlay/--no-overlay",
    )
    trial: bool = option("Only log what would be done.")
    force: bool = expert("Export even what starves jobs, or would harm the site.")
    partition: list[str] | None = slurm(
        "Export for this partition alone. Only its jobs are routed, and the figures count other "
        "jobs only if they share its site. Repeatable.",
        "NAME",
    )
    whole_nodes: bool = slurm("Every job holds its nodes whole.")
    kind: list[str] | None = kubernetes(
        "Route only this kind, such as PyTorchJob. Repeatable.", "NAME"
    )
    flavor: str | None = kubernetes("Kueue: your own ResourceFlavor.", "NAME", flag="--flavour")
    resource: list[str] | None = kubernetes("Kueue: cover this resource too. Repeatable.", "NAME")

    def options(self) -> "queuetune.ExportOptions":
        options = given(self)
        for name, value in options.items():
            if isinstance(value, list):
                options[name] = ",".join(value).split(",")
        if self.volcano_conf:
            options["volcano_conf"] = read_text(self.volcano_conf)
        return parse_as(queuetune.ExportOptions, options)


def export(
    config: Annotated[
        str, Argument(metavar="CONFIG", help="A stored configuration's id, or a file with --gpus.")
    ],
    to: Annotated[ExportFormat, Option(help="The format.")],
    *,
    out: Path | None = option("Write the files here. [default: only show]", "DIR"),
    trace: str | None = option("For a file: the jobs to work out figures on.", "FILE"),
    flags: ExportFlags,
    settings: SettingsOptions,
    reading: TraceOptions,
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Write a scheduler's files, with the figures to expect."""
    options = flags.options()
    if (point := point_id(config)) is not None:
        if given(settings).keys() - {"site"} or trace or reading.in_use(flags):
            raise InputError(
                "A stored configuration has its study's cluster and workload, so leave out those "
                "options. For others, export it --to json, and export that file."
            )
        site = _site_instead(settings)
        run = partial(queuetune.export_point, queuetune.Database(db), point, to, options, site=site)
    else:
        chosen = queuetune.read_config(config)
        history = reading.if_given(trace, "--trace", flags)
        cluster, jobs = settings.settings(history), None
        # A site that is fitted on the way is one of the routed partitions alone.
        shared = to == "slurm" and options.overlay is not False and settings.site != [FIT]
        if trace and reading.partition and shared and not cluster.pooled:
            from queuetune.usecases.fronts.export import shares_the_site

            whole = replace(reading, partition=None).read(trace, quiet=True)
            if shares_the_site(cluster.cluster, whole.workload):
                jobs = whole
                notify(*whole.notices)
        if history and jobs is None:
            jobs = history()
        run = partial(queuetune.export, chosen, to, cluster, jobs, options, name=Path(config).name)
    with simulating("Working out the figures"):
        result = run()
    paths = queuetune.write_export(result, out) if out else []
    if as_json:
        print_json(result)
    elif to == "json" and not out:
        notify(*result.alerts)
        say(result.files["config.json"].rstrip())
    else:
        _show(result, paths)


def _site_instead(settings: SettingsOptions) -> 'queuetune.Site | Literal["fit", "none"] | None':
    if settings.site == [FIT]:
        return "fit"
    if settings.site == [NO_SITE]:
        return "none"
    return settings.settings().site if settings.site else None


def check_volcano(
    file: Annotated[
        str, Argument(metavar="FILE", help="The file, its ConfigMap, Helm values, or - for input.")
    ],
    as_json: AsJson = False,
) -> None:
    """Check a volcano-scheduler.conf. Exits with 1 on findings."""
    from queuetune.exporters.volcano.check import check_volcano as check

    result = check(read_text(file))
    if as_json:
        print_json(result)
    else:
        for found in sorted([*result.findings, *result.notices], key=lambda found: found.line):
            say(f"{file}:{found.line}: {found.level}: {found.message}")
        count = len(result.findings)
        say(f"{count or 'No'} finding{'' if count == 1 else 's'}.")
    if result.findings:
        raise Exit(1)


def read_text(path: str) -> str:
    """A small text file, or standard input for -."""
    from queuetune.traces.files.content import open_content

    with open_content(path, _MAX_FILE_BYTES) as content, content.text() as file:
        return file.read()


def _show(result: "Export", paths: list[Path]) -> None:
    from queuetune.exporters.guide import alternatives_table, figures_table

    for alert in result.alerts:
        say(f"{alert}\n")
    say(f"Export of {result.source}; mode: {result.mode}, estimates: {result.estimates}.\n")
    for table in (figures_table(result), alternatives_table(result)):
        if table:
            print_table(*table)
            say()
    for text in (*result.figure_notes, "\n".join(result.how), result.diff):
        if text:
            say(f"{text.rstrip()}\n")
    lists = {
        "Not modelled": result.not_modelled,
        "Warnings": result.other_warnings,
        "Not translated": result.untranslated,
    }
    for title, items in lists.items():
        if items:
            say(f"{title}:\n" + "".join(f"- {item}\n" for item in items))
    if not paths:
        say(f"Add --out DIR to write {', '.join(result.files)}.")
        return
    say(f"Wrote {', '.join(path.name for path in paths)} to {paths[0].parent}.")
    if result.apply:
        say(f"{paths[0].parent / 'README.md'} has the steps to apply and to undo it.")
