"""The README of an export, and the tables that the command line shows too."""

from collections.abc import Sequence

from queuetune.base.words import wrapped
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Export, Step
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_names import DEFAULT_OBJECTIVES, Metric
from queuetune.simulator.wording import format_figure

Table = tuple[list[str], list[list[str]]]
"""The headers, and the rows."""

_ALWAYS_SHOWN = (*DEFAULT_OBJECTIVES, "p99_jct", "worst_class_jct", "utilization", "preemptions")
_LOST = "wasted_gpu_seconds"


def figures_table(export: Export) -> Table | None:
    rules = (export.rules or "").title()
    if export.overlay:
        rules = "With the change" if export.config.limits else "With the overlay"
    named = {
        "Today": export.today,
        "Ideal WFQ": export.ideal,
        rules: export.target,
        "Today, held out": export.today_holdout,
        "Ideal, held out": export.ideal_holdout,
        f"{rules}, held out": export.target_holdout,
    }
    columns = {name: evaluation for name, evaluation in named.items() if evaluation}
    if not columns:
        return None
    lost = [_LOST] * any(each.metrics.get(_LOST) for each in columns.values())
    rows = [
        [Metric.parse(name).label, *(format_figure(each, name) for each in columns.values())]
        for name in dict.fromkeys(
            [*export.objectives, *["avg_wait"] * (export.mode == "gang"), *_ALWAYS_SHOWN, *lost]
        )
    ]
    rows.append(["stability", *map(_stability, columns.values())])
    return ["", *columns], rows


def alternatives_table(export: Export) -> Table | None:
    if not export.alternatives:
        return None
    rows = [
        [
            f"{each.name} (chosen)" if each.chosen else each.name,
            *(format_figure(each.evaluation, name) for name in export.objectives),
            _stability(each.evaluation),
        ]
        for each in export.alternatives
    ]
    labels = [Metric.parse(name).label for name in export.objectives]
    return ["Mapping", *labels, "stability"], rows


def write_guide(export: Export, plan: ExportPlan) -> str:
    figures, alternatives = figures_table(export), alternatives_table(export)
    sections = {
        "How it works": _bullets(export.how),
        "What changes": [f"```diff\n{export.diff}```"] if export.overlay and export.diff else [],
        "What to expect": [
            *([_markdown(figures)] if figures else []),
            *(wrapped(_plain(note)) for note in export.figure_notes),
        ],
        "Not modelled": _bullets(export.not_modelled),
        "Mappings tried": [_markdown(alternatives)] if alternatives else [],
        "Warnings": _bullets(export.other_warnings),
        "What did not translate": _bullets(export.untranslated),
        "Beside your own queues": [wrapped(export.coexistence)],
        "To apply": _steps(export.apply),
        "To undo": _steps(export.undo),
    }
    alerts = [wrapped("**{}:**{}".format(*_plain(text).split(":", 1))) for text in export.alerts]
    what = "Queues" if plan.routes else "Settings"
    blocks = [f"# {what} for {export.to.title()}", *alerts, wrapped(plan.heading)]
    for title, paragraphs in sections.items():
        blocks += [f"## {title}", *paragraphs] if paragraphs else []
    return "\n\n".join(blocks) + "\n"


def _stability(evaluation: Evaluation) -> str:
    return evaluation.verdict.state if "avg_jct" in evaluation.metrics else "jobs never start"


def _markdown(table: Table) -> str:
    headers, rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in [headers, ["---"] * len(headers), *rows])


def _bullets(items: Sequence[str]) -> list[str]:
    return ["\n".join(wrapped(_plain(item), "- ") for item in items)] if items else []


def _plain(text: str) -> str:
    """Job ids and the site's own settings are quoted in sentences, and must not become markup."""
    line = "".join(x if x.isprintable() else "\ufffd" for x in " ".join(text.split()))
    return line.replace("<", "&lt;").replace("](", "] (")


def _steps(steps: Sequence[Step]) -> list[str]:
    return [
        wrapped(step.text, f"{number}. ") + (f"\n\n       {step.command}" if step.command else "")
        for number, step in enumerate(steps, 1)
    ]
