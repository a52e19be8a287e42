"""The Slurm overlay: each queue adds points to the site's own priority, through `site_factor`."""

from queuetune.exporters.plan import ExportPlan, with_diff
from queuetune.exporters.result import Translation
from queuetune.exporters.slurm import job_submit
from queuetune.simulator.model.sites.setting_table import settings_under
from queuetune.simulator.model.sites.site import Site

CHECKED = (
    "A real Slurm 22.05 with fair-share, caps and its own job_submit.lua runs this script in the "
    "tests, and a replay of jobs on it is compared with the simulation."
)
COEXISTENCE = (
    "Accounts, QOS, limits, fair-share and backfill stay as they are, and jobs without GPUs are "
    "not touched. Your own job_submit.lua runs first, and a site_factor that it sets is added to."
)


def translate(plan: ExportPlan) -> Translation:
    site, scope = plan.site, ", ".join(plan.options.partitions)
    own = sum(site.priority.weights.values())
    scale = f"which give up to {own:,.0f}" if own else "which give none"
    if site.fitted:
        scale = "whose weights were not read, since the site was fitted to a history"
    made = job_submit.routing(plan).replace(
        how=[
            f"Each GPU job{f' in {scope}' if scope else ''} gets priority points by "
            f"{plan.demand('time limit')}. They are added to those of your own factors, {scale}.",
            *plan.shares(f"{points:,} points" for points in plan.points),
        ],
        checked=CHECKED,
        untranslated=[
            "Time limits are whole minutes. A job with none counts with its partition's "
            "DefaultTime or MaxTime, and failing those goes to the last queue.",
        ],
        warnings=_warnings(plan, own),
        coexistence=COEXISTENCE,
    )
    added = [
        f"site_factor += {points} for {name}" + (", before scaling" if site.fitted and own else "")
        for name, points in zip(plan.names, plan.points, strict=True)
    ]
    before, hook = _settings(site), "job_submit.lua: then runs queuetune.lua"
    return with_diff(made, "site", before, [*before, hook, *added])


def _settings(site: Site) -> list[str]:
    scripts = "job_submit.lua: your own rules, if any"
    if site.fitted:
        return [
            "priority weights, backfill, accounts and QOS: your own, which were not read",
            scripts,
        ]
    capped, rows = len(site.limits.accounts), settings_under("priority")
    return [
        *(f"{rows[name].slurm}={weight:.0f}" for name, weight in site.priority.weights.items()),
        f"SchedulerType=sched/{'backfill' if site.backfill.enabled else 'builtin'}",
        f"accounts: {len(site.accounts)}, of which {capped} capped; QOS: {len(site.qos)}",
        scripts,
    ]


def _warnings(plan: ExportPlan, own: float) -> list[str]:
    """`own` is the sum of the site's weights."""
    site = plan.site
    warnings = [
        "Jobs without GPUs get no points, so where they share nodes with GPU jobs they fall "
        "behind them. The figures count GPU jobs only.",
        "Users can no longer enlarge a waiting job with scontrol if that may cost it points. "
        "They must submit it again. Each routed job gets a mark in its AdminComment.",
    ]
    spread = max(plan.points) - min(plan.points)
    if spread > own:
        factors = "the fitted model's" if site.fitted else "your own"
        warnings.append(
            f"The queues are up to {spread:,} points apart, and {factors} factors give at most "
            f"{own:,.0f}. So neither waiting nor fair-share lifts a job of the lightest queue "
            "above a new one of the heaviest."
        )
    if site.fitted:
        scaling = (
            f"The points suit fitted weights that add up to {own:,.0f}, so install.sh scales them "
            "to your real ones."
            if own
            else "The fit has no weights to scale by, so install.sh stops if you have any."
        )
        warnings.append(
            "The site was fitted to a history. Its weights and backfill are a model's. They "
            f"are not your real settings, which `queuetune site read slurm` reads. {scaling}"
        )
    if not site.nodes:
        warnings.append(
            "The site lists no nodes, so a job with --exclusive counts with the GPUs that it asks "
            "for, and not with all that it holds."
        )
    return warnings
