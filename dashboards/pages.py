"""The forms that read a file and start a study."""

from queuetune.base.value import Value
from queuetune.dashboards.controls import FIELD_LABELS, field_label
from queuetune.dashboards.rendering import render
from queuetune.optimizer import options
from queuetune.optimizer.usual_site import fits_by_default
from queuetune.simulator.analysis.metric_names import SHORT_WAIT
from queuetune.simulator.analysis.metrics import STORED_TEAMS, short_jobs
from queuetune.simulator.analysis.teams import rows_by_team
from queuetune.simulator.model.names import MAX_GPUS
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.traces.cells.column_names import COMMON, LENGTH_FIELDS, TIME_FIELDS

_UNITS = {"ms": "milliseconds", "s": "seconds", "min": "minutes", "h": "hours", "d": "days"}


def home_page(**values: object) -> str:
    units = dict.fromkeys(LENGTH_FIELDS, _UNITS)
    units |= dict.fromkeys(TIME_FIELDS, _UNITS | {"serial": "spreadsheet dates"})
    fields = FIELD_LABELS | dict(COMMON)
    columns = [(field, field_label(field), units.get(field)) for field in fields]
    return render("home.html", columns=columns, **values)


def study_form(workload: Value, jobs: Workload, **values: object) -> str:
    """What was read from a stored workload, beside the options of a new study."""
    defaults = options.SearchOptions()
    return render(
        "parts/new_study.html",
        workload=workload,
        has_starts=jobs.has("recorded_start"),
        on_kubernetes=jobs.has("kubernetes_kind"),
        fits_site=fits_by_default(jobs, Settings(gpus=MAX_GPUS)),
        defaults=defaults,
        short_wait=[SHORT_WAIT] if short_jobs(jobs).any() else [],
        team_waits=list(rows_by_team(jobs))[:STORED_TEAMS],
        longest_preference=options.MAX_PREFERENCE,
        default_objectives=defaults.objectives_under(Settings(gpus=1).resolved(jobs)),
        default_evaluations=options.DEFAULT_EVALUATIONS,
        default_time_limit=options.DEFAULT_TIME_LIMIT,
        **values,
    )
