"""Numbers and configurations in words that a person reads at a glance."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import pairwise

from queuetune.base.words import all_of, capitalized, counted, format_number, format_times
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.model.config import Config, Queue
from queuetune.simulator.model.in_force import installed_queues, queue_priorities
from queuetune.simulator.model.names import (
    BASELINES,
    FIRST_DATE,
    LAST_DATE,
    Backfill,
    SlurmMapping,
    Target,
)
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.setting_table import Place, Setting, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import value_at

STOCK_BASELINES = ("fcfs", "easy", "fifo", "fair")
YARDSTICKS = {name for names in BASELINES.values() for name in names} - {*STOCK_BASELINES}
"""The baselines that no stock scheduler runs."""
_CLOCK_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_SIZE_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))
_LENDING = "A queue lends the GPUs that it does not need."
_OVERLAY = "The points are added to the site's own priorities."
_SETTINGS_ALONE = "It adds no queues, and every other setting stays."
_SLURM_SHARING: dict[SlurmMapping, str] = {
    "priority": "On Slurm the weights only set the order: a heavier queue always goes first.",
    "caps": "On Slurm each share is a cap, which is never lent.",
    "priority-caps": "On Slurm each share is a cap, which is never lent, and a larger share "
    "always goes first.",
}
_OVERTAKERS: dict[Backfill, str] = {"heads": "The first job of another queue", "all": "Any job"}


def format_percent(fraction: float) -> str:
    return f"{format_number(100 * fraction)}%"


def format_duration(seconds: float) -> str:
    """The two largest units, such as `3h 12m`."""
    if not math.isfinite(seconds):
        return "never"
    if seconds < 0:
        return "-" + format_duration(-seconds)
    if seconds < 59.95:
        return f"{seconds:.3g}s"
    for (large, large_span), (small, small_span) in pairwise(_CLOCK_UNITS):
        if seconds >= large_span - 0.5:
            whole, rest = divmod(round(seconds / small_span), large_span // small_span)
            return f"{whole:,}{large} {rest}{small}" if rest else f"{whole:,}{large}"
    raise AssertionError("every duration of a minute or more has a unit")


def format_moment(moment: float) -> str:
    if FIRST_DATE <= moment <= LAST_DATE:
        return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"
    return f"second {moment:,.0f} of the history's clock"


def format_size(gpu_seconds: float) -> str:
    """Such as `27.1 GPU-minutes`."""
    for unit, span in _SIZE_UNITS:
        if gpu_seconds >= 2 * span:
            return f"{format_number(gpu_seconds / span)} GPU-{unit}"
    return f"{format_number(gpu_seconds)} GPU-seconds"


def format_metric(name: str, value: float | None) -> str:
    """A metric's value in its own unit; a dash if it is missing."""
    if value is None:
        return "–"
    match Metric.parse(name).quantity.unit:
        case "seconds":
            return format_duration(value)
        case "percent":
            return f"{format_number(round(value, 2))}%"
        case "gpu_seconds":
            return format_size(value)
        case "fraction":
            return f"{value:.3f}"
        case _:
            return format_number(round(value, 3))


def format_figure(evaluation: Evaluation | None, metric: str) -> str:
    """With a `~` if it comes from a sample, and then any standard error."""
    if evaluation is None or metric not in evaluation.metrics:
        return format_metric(metric, None)
    sampled = not evaluation.exact and Metric.parse(metric).quantity.needs_predictions
    text = "~" * sampled + format_metric(metric, evaluation.metrics[metric])
    error = evaluation.standard_errors.get(metric)
    return f"{text} ±{format_number(float(f'{error:.2g}'))}" if error else text


def has_queues(config: Config, site: Site | None = None) -> bool:
    """On a site, a lone queue leaves the order of jobs to the site, and is no part of a change."""
    return len(config.queues) > 1 or not _is_overlay(config, site)


def _is_overlay(config: Config, site: Site | None) -> bool:
    return bool(site or config.site or config.points is not None)


def describe_jobs(config: Config, index: int) -> str:
    """Which jobs a queue takes, such as `jobs up to 27.1 GPU-minutes`."""
    bounds = _describe_bounds(config.queues[index])
    if not bounds:
        return "all other jobs" if index else "all jobs"
    return f"{'other jobs' if index else 'jobs'} {' and '.join(bounds)}"


def describe_weights(
    config: Config, target: Target | None = None, site: Site | None = None
) -> list[str]:
    """What each queue's weight gives its jobs, as this scheduler applies it."""
    if site and site.scheduler != "slurm":
        return [f"priority {value:,}" for value in queue_priorities(config, site)]
    if site or config.points is not None:
        return [counted(points, "priority point") for points in config.queue_points(site)]
    if places := places_in_line(config, target):
        return [f"place {place} in line" for place in places]
    return [f"{format_percent(share)} of the cluster" for share in config.shares]


def places_in_line(config: Config, target: Target | None) -> list[int] | None:
    """By queue, where the weights only say which goes first."""
    if target == "slurm" and config.slurm_mapping in (None, "priority") and len(config.queues) > 1:
        order = sorted({queue.weight for queue in config.queues}, reverse=True)
        return [order.index(queue.weight) + 1 for queue in config.queues]
    return None


def describe_config(
    config: Config, target: Target | None = None, site: Site | None = None
) -> list[str]:
    """One sentence a queue, such as `jobs up to 27.1 GPU-minutes get 95% of the cluster`."""
    gets = describe_weights(config, target, site) if has_queues(config, site) else []
    return [f"{describe_jobs(config, index)} get {what}" for index, what in enumerate(gets)]


def describe_rules(
    config: Config, target: Target | None = None, site: Site | None = None
) -> list[str]:
    """How the queues are served, under ideal WFQ or on a real scheduler."""
    if not has_queues(config, site) and not config.limits:
        return ["It changes nothing: this is today's policy."]
    installed = describe_succession(config, site)
    if not has_queues(config, site):
        return [_SETTINGS_ALONE, *installed]
    if _is_overlay(config, site):
        return [
            _OVERLAY if config.limits else f"{_OVERLAY} Its caps and backfill stay.",
            *installed,
        ]
    rules = []
    if len(config.queues) > 1:
        on_slurm = _SLURM_SHARING[config.slurm_mapping or "priority"]
        rules.append(on_slurm if target == "slurm" else _LENDING)
    if config.mode == "elastic" and config.min_efficiency:
        rules.append(
            f"{'A' if target else 'While others wait, a'} job gets only as many GPUs as it uses at "
            f"{format_percent(config.min_efficiency)} efficiency or better."
        )
    if config.mode == "gang":
        rules.append(_describe_backfill(config.backfill, reserves=target in (None, "slurm")))
        rules.append(
            "A queue below its share may evict jobs to get it back."
            if config.reclaim
            else "No running job is evicted."
        )
    return rules


def describe_succession(config: Config, site: Site | None) -> list[str]:
    """What becomes of the installed queues, if there are any."""
    if not (queues := installed_queues(site)):
        return []
    ours = f"the {counted(len(queues), 'queue')} installed today"
    return [f"It replaces {ours}." if config.brings_queues else f"It keeps {ours}."]


def describe_limits(config: Config, today: Site | None = None) -> list[str]:
    """A sentence for each share that a queue is held to, and for each setting of the site."""
    return [*describe_shares(config), *describe_settings(config.site or {}, today)]


def describe_shares(config: Config) -> list[str]:
    return [
        f"{whose} hold at most {format_percent(share)} of the GPUs at once, and a wider job "
        "is refused."
        for queue in config.queues
        for whose in [f"The jobs of queue {queue.name}" if config.queues[1:] else "All jobs"]
        if (share := queue.max_share)
    ]


def describe_settings(values: Mapping[Place, object], today: Site | None = None) -> list[str]:
    sentences = []
    for place, value in values.items():
        setting = setting_at(place)
        words = format_setting(setting, value)
        if today:
            before = value_at(today, place)
            old = format_setting(setting, before)
            words += ", as today" if before == value else f", in place of {old}"
        sentences.append(capitalized(f"{setting.words_at(place)}: {words}."))
    return sentences


def format_setting(setting: Setting, value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float):
        return format_duration(value) if setting.unit == "seconds" else f"{value:,.10g}"
    return "no limit" if value is None else str(value)


def _describe_backfill(backfill: Backfill, reserves: bool) -> str:
    if backfill == "none":
        return "No job starts ahead of one that is waiting for GPUs."
    condition = "if that does not delay it" if reserves else "even if that delays it"
    return f"{_OVERTAKERS[backfill]} may start ahead of a blocked job, {condition}."


def _describe_bounds(queue: Queue) -> list[str]:
    bounds = []
    if queue.max_size is not None:
        bounds.append(f"up to {format_size(queue.max_size)}")
    if queue.max_time is not None:
        bounds.append(f"with a time limit of at most {format_duration(queue.max_time)}")
    if queue.max_gpus is not None:
        bounds.append(f"at most {queue.max_gpus:g} GPU{'' if queue.max_gpus == 1 else 's'} wide")
    if queue.min_scaling is not None:
        bounds.append(f"scaling at {format_percent(queue.min_scaling)} or better")
    return bounds


def exact_run_times_caveat(settings: Settings) -> list[str]:
    """Says so, if the figures assume that each job's run time is known in advance."""
    knowers = {"the queues": settings.estimates, "the predictions": settings.predict_on}
    if not (who := [name for name, source in knowers.items() if source == "exact"]):
        return []
    return [
        "These figures rest on exact run times: "
        f"{' and '.join(who)} know in advance how long each job runs. A real cluster does not, "
        "so expect less. Noisy estimates show how much less."
    ]


def about_yardsticks(policies: Iterable[str]) -> list[str]:
    """Says so, if some of these cannot be switched to."""
    if not (names := [name for name in policies if name in YARDSTICKS]):
        return []
    are = "are yardsticks" if names[1:] else "is a yardstick"
    return [f"{all_of(names)} {are}, which no stock scheduler runs."]


def format_change(ratio: float) -> str:
    """A ratio as `−12%`, `+3.4%` or, from double up, `2.5×`."""
    if ratio >= 2:
        return format_times(ratio)
    change = round(100 * (ratio - 1), 1)
    digits = f"{abs(change):.0f}" if 10 <= abs(change) < 99.5 else f"{abs(change):g}"
    return f"{'+' if change > 0 else '−' if change else ''}{digits}%"
