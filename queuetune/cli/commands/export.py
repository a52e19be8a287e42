"""`export` and `check-volcano`."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from queuetune.base.errors import InputError
from queuetune.cli.options.common import AsJson, DatabaseUrl, SettingsOptions
from queuetune.cli.options.traces import TraceOptions
from queuetune.cli.render.output import notify, print_json, print_table, say
from queuetune.cli.render.progress import working
from queuetune.simulator.model.names import FIT, NO_SITE, ExportFormat

if TYPE_CHECKING:
    from queuetune.exporters.options import ExportOptions
    from queuetune.exporters.result import Export
    from queuetune.simulator.model.sites.site import Site

_WORKING = "Working out the figures"
_MAX_FILE_BYTES = 1_000_000


@dataclass(frozen=True)
class ExportFlags:
    """The fields of ExportOptions. Their defaults live there."""

    prefix: Annotated[str | None, Option(help="Starts every name. [default: wfq]")] = None
    gpu_resource: Annotated[
        str | None, Option(metavar="NAME", help="[default: nvidia.com/gpu; on Slurm, gpu]")
    ] = None
    namespace: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Route this namespace's jobs. Repeatable. [default: default; in an overlay, all]",
        ),
    ] = None
    deadline: Annotated[
        float | None,
        Option(metavar="FACTOR", help="Stop a Kubernetes job at this multiple of its estimate."),
    ] = None
    webhook_url: Annotated[
        str | None, Option(metavar="URL", help="The router's address, if outside the cluster.")
    ] = None
    volcano_conf: Annotated[
        str | None,
        Option(metavar="FILE", help="Your scheduler's configuration, to merge into."),
    ] = None
    overlay: Annotated[
        bool | None,
        Option(
            "--overlay/--no-overlay",
            help="Add priority points to the site's own rules. [default: with a site]",
        ),
    ] = None
    trial: Annotated[bool, Option("--trial", help="Only log what would be done.")] = False
    force: Annotated[
        bool, Option("--force", help="Export even what starves jobs, or would harm the site.")
    ] = False
    partition: Annotated[
        list[str] | None, Option(metavar="NAME", help="Slurm: route only its jobs. Repeatable.")
    ] = None
    whole_nodes: Annotated[
        bool, Option("--whole-nodes", help="Slurm: every job holds its nodes whole.")
    ] = False
    kind: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Route only this kind, such as PyTorchJob. Repeatable."),
    ] = None
    flavor: Annotated[
        str | None, Option(metavar="NAME", help="Kueue: use this ResourceFlavor of yours.")
    ] = None
    resource: Annotated[
        list[str] | None, Option(metavar="NAME", help="Kueue: cover this resource too. Repeatable.")
    ] = None

    def options(self) -> "ExportOptions":
        from queuetune.exporters.options import ExportOptions

        given = {
            "prefix": self.prefix,
            "gpu_resource": self.gpu_resource,
            "namespaces": _split(self.namespace),
            "deadline": self.deadline,
            "webhook_url": self.webhook_url,
            "volcano_conf": read_text(self.volcano_conf) if self.volcano_conf else None,
            "overlay": self.overlay,
            "trial": self.trial,
            "force": self.force,
            "partitions": _split(self.partition),
            "whole_nodes": self.whole_nodes,
            "kinds": _split(self.kind),
            "flavor": self.flavor,
            "resources": _split(self.resource),
        }
        return ExportOptions.parse({key: val for key, val in given.items() if val is not None})


def _split(lists: list[str] | None) -> list[str] | None:
    return [name for names in lists or [] for name in names.split(",")] or None


def export(
    config: Annotated[
        str, Argument(metavar="CONFIG", help="A stored configuration's id, or a file with --gpus.")
    ],
    to: Annotated[ExportFormat, Option(help="The format.")],
    flags: ExportFlags,
    settings: SettingsOptions,
    reading: TraceOptions,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the files here. [default: only show]")
    ] = None,
    trace: Annotated[
        str | None, Option(metavar="FILE", help="For a file: the jobs to work out figures on.")
    ] = None,
    db: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Write a scheduler's files, with the figures to expect."""
    from queuetune.simulator.loading import announce_compiling
    from queuetune.usecases.fronts import export as exporting

    options = flags.options()
    if trace or (config.isdigit() and (to != "json" or settings.site)):
        announce_compiling(notify)
    if config.isascii() and config.isdigit():
        from queuetune.storage.database import Database

        filters = replace(reading, partition=None)
        if settings.given().keys() - {"site"} or trace or filters != TraceOptions():
            raise InputError(
                "A stored configuration has its study's cluster and workload, so leave out those "
                "options. For others, export it --to json, and export that file."
            )
        site = _site_instead(settings)
        with working(_WORKING):
            result = exporting.export_point(Database(db), int(config[:18]), to, options, site=site)
    else:
        from queuetune.traces import read_config

        chosen = read_config(config)
        history = cache(lambda: reading.read(str(trace)).workload)
        cluster, workload = settings.settings(history if trace else None), None
        # A site that is fitted on the way is one of the routed partitions alone.
        shared = to == "slurm" and options.overlay is not False and settings.site != [FIT]
        if trace and reading.partition and shared and not cluster.pooled:
            whole = replace(reading, partition=None).read(trace, quiet=True)
            if exporting.shares_the_site(cluster.cluster, whole.workload):
                workload = whole.workload
                for notice in whole.notices:
                    notify(notice)
        if trace and workload is None:
            workload = history()
        with working(_WORKING):
            result = exporting.export(
                chosen, to, cluster, workload, options, name=Path(config).name
            )
    paths = exporting.write_export(result, out) if out else []
    if as_json:
        print_json(result.model_dump(mode="json"))
    elif to == "json" and not out:
        for alert in result.alerts:
            notify(alert)
        say(result.files["config.json"].rstrip())
    else:
        _show(result, paths)


def _site_instead(settings: SettingsOptions) -> 'Site | Literal["fit", "none"] | None':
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
        print_json(result.model_dump(mode="json"))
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
