"""A change to a Slurm site: its settings, and queues that add points through `site_factor`."""

import math

from queuetune.exporters.plan import ExportPlan, with_diff
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.slurm import installation
from queuetune.exporters.slurm.job_submit import licences, replaced_queues
from queuetune.exporters.slurm.wanted import Sought, Wanted, wanted_rows
from queuetune.simulator.model.sites.setting_table import setting_at, settings_under
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import describe_limits

CHECKED = (
    "A real Slurm 22.05 with fair-share, caps and its own job_submit.lua takes and undoes such "
    "changes in the tests, and a replay of jobs on it is compared with the simulation."
)
_ROUTING_ALONE = "Accounts, QOS, limits, fair-share and backfill stay as they are."
_OTHER_SETTINGS = "Every setting that is not listed here stays as it is."
_OWN_SCRIPT = (
    "Jobs without GPUs get no points, and every job keeps its QOS. Your own job_submit.lua runs "
    "first, and a site_factor that it sets is added to."
)
_BY_GROUP = {
    "caps": "A cap on jobs also counts those without GPUs in its QOS or account.",
    "backfill": "Backfill's parameters hold in every partition, and the figures count GPU jobs "
    "only.",
    "priority": "Priorities change for jobs without GPUs too, and the figures count GPU jobs only.",
    "quotas": "Shares rank jobs without GPUs too, and the figures count GPU jobs only.",
}
_LOWERED = (
    "Running jobs go on under a lower cap, but a waiting job that is wider than it never starts."
)
_NO_LIMIT = (
    "Time limits are whole minutes. A job with no --time counts with the limit that Slurm will "
    "give it: its partition's DefaultTime, or else MaxTime, or the MaxWall or MaxTRESMins of its "
    "QOS or association if that is less. With none, it goes to the last queue. install.sh "
    "reads the limits of QOS and associations, so run it again after changing those."
)


def translate(plan: ExportPlan) -> Translation:
    rows = wanted_rows(plan)
    files = installation.installed(plan).files | {"check.sh": installation.check_script(plan)}
    limits = describe_limits(plan.config, plan.site)
    groups = dict.fromkeys(setting_at(edit.place).group for edit in plan.edits)
    beside = [_OTHER_SETTINGS if rows else _ROUTING_ALONE, *[_OWN_SCRIPT] * plan.routes]
    made = Translation(
        files=files,
        how=[*(_how_routed(plan) if plan.routes else []), *limits, *_how_written(plan, rows)],
        checked=CHECKED,
        untranslated=[_NO_LIMIT, installation.HETEROGENEOUS] * plan.routes,
        warnings=[
            *(_routing_warnings(plan) if plan.routes else []),
            *_preemption_warnings(plan),
            *(_BY_GROUP[group] for group in groups),
            *[_LOWERED] * any(edit.lowers_gpus for edit in plan.edits),
            *[installation.RECONFIGURE] * (plan.routes or _edits_conf(rows)),
        ],
        coexistence=" ".join(beside),
        apply=[
            installation.CHECK,
            _install(plan, rows),
            *[installation.COPY] * (plan.routes or _edits_conf(rows)),
        ],
        undo=[_uninstall(plan)],
    )
    return with_diff(made, "site", *_before_and_after(plan, rows))


def _edits_conf(rows: list[Wanted | Sought]) -> bool:
    return any(isinstance(row, Wanted) and row.kind in ("conf", "partition") for row in rows)


def _install(plan: ExportPlan, rows: list[Wanted | Sought]) -> Step:
    sought = any(isinstance(row, Sought) for row in rows)
    parts = {
        "finds where the cap on each user is set": sought,
        "sets the limits, shares or priorities with sacctmgr": sought
        or any(isinstance(row, Wanted) and row.kind in ("qos", "assoc") for row in rows),
        "edits slurm.conf and reconfigures Slurm": _edits_conf(rows),
        "adds one line to your job_submit.lua that runs queuetune.lua": plan.routes,
        "gives the jobs in the queue their points": plan.routes,
    }
    steps = ", then ".join(part for part, needed in parts.items() if needed)
    text = f"Install. It checks again, then {steps}. If a step fails, it takes all of them back."
    text += " Afterwards, `sprio` shows each waiting job's points under SITE." * plan.routes
    return installation.INSTALL.replace(text=text)


def _uninstall(plan: ExportPlan) -> Step:
    text, jobs = installation.UNINSTALL.text, "points and licences" if licences(plan) else "points"
    if plan.replaced:
        text += " The queues that are installed today are then in force again."
    elif plan.routes:
        text += f" It also takes the {jobs} off the jobs in the queue."
    return installation.UNINSTALL.replace(text=text)


def _own_points(plan: ExportPlan) -> float:
    """The most that the site's factors give together, after the change."""
    return sum(plan.changed_site.priority.weights.values())


def _how_routed(plan: ExportPlan) -> list[str]:
    scope, own = ", ".join(plan.options.partitions), _own_points(plan)
    scale = f"which give up to {own:,.0f}" if own else "which give none"
    if plan.site.fitted:
        scale = "whose weights were not read, since the site was fitted to a history"
    return [
        f"Each GPU job{f' in {scope}' if scope else ''} gets priority points by "
        f"{plan.demand('time limit')}. They are added to those of your own factors, {scale}.",
        *plan.shares(f"{points:,} points" for points in plan.points),
    ]


def _how_written(plan: ExportPlan, rows: list[Wanted | Sought]) -> list[str]:
    return [
        *(
            f"{name} gets {most:,} Slurm licences, and each of its jobs takes one for each GPU. "
            "A job that waits for them holds up no other, and every limit of its QOS and account "
            "still holds."
            for name, most in licences(plan).items()
        ),
        *(
            f"The site does not say where {row.place} is set. install.sh looks at the limits of "
            f"recent GPU jobs, and stops unless most have {row.before or 'no such cap'}."
            for row in rows
            if isinstance(row, Sought)
        ),
    ]


def _before_and_after(plan: ExportPlan, rows: list[Wanted | Sought]) -> tuple[list[str], list[str]]:
    old, new = [row.line(row.before) for row in rows], [row.line(row.after) for row in rows]
    if not plan.routes:
        return old, new
    scaled = ", before scaling" if plan.site.fitted and _own_points(plan) else ""
    added = [
        f"site_factor += {points} for {name}{scaled}"
        for name, points in zip(plan.names, plan.points, strict=True)
    ]
    edited = {row.field for row in rows if isinstance(row, Wanted)}
    kept = [line for line in _settings(plan.site) if line.partition("=")[0] not in edited]
    hook = ["job_submit.lua: then runs queuetune.lua"]
    had = [
        f"site_factor += {x} for {name}{scaled}" for name, (x, _) in replaced_queues(plan).items()
    ]
    had += [
        f"{name} holds at most {most} GPUs"
        for name, (_, most) in replaced_queues(plan).items()
        if most < math.inf and name not in licences(plan)
    ]
    return [*old, *kept, *hook * bool(had), *had], [*new, *kept, *hook, *added]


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


def _preemption_warnings(plan: ExportPlan) -> list[str]:
    site, edited = plan.site, {(edit.place[0], edit.place[-1]) for edit in plan.edits}
    by_qos = bool(site.preemption_depths)
    found = {
        "The points give no job a right to preempt, and shield none. But they change which jobs "
        "run and which one preempts first, and so who is preempted. The figures count that.": (
            site.preempts and plan.routes
        ),
        "Slurm preempts the jobs of the lowest QOS priority first, so the new priorities also "
        "change who is preempted.": by_qos and ("qos", "priority") in edited,
        "Jobs of a higher tier preempt those of a lower, so the new tiers also change who is "
        "preempted.": site.preempts and not by_qos and ("partitions", "tier") in edited,
    }
    return [text for text, holds in found.items() if holds]


def _routing_warnings(plan: ExportPlan) -> list[str]:
    site, own = plan.site, _own_points(plan)
    warnings = [
        "Jobs without GPUs get no points, so where they share nodes with GPU jobs they fall "
        "behind them. The figures count GPU jobs only.",
        "Users can no longer enlarge a waiting job with scontrol if that may cost it points. "
        "They must submit it again. Each routed job gets a mark in its AdminComment.",
    ]
    warnings += [
        f"A job of {name} that may take more than {most:,} GPUs is refused when it is submitted. "
        f"All of its jobs are, if slurm.conf loses the licence {name} while the script stays. "
        "The share does not count a wider job from before the install, nor the later parts of a "
        "heterogeneous job. Users can no longer reshape a waiting GPU job, or move it to another "
        "partition."
        for name, most in licences(plan).items()
    ]
    spread = max(plan.points) - min(plan.points)
    earned = plan.changed_site.priority.age + plan.changed_site.priority.fair_share
    if spread > earned:
        factors = "the fitted model's" if site.fitted else "your own"
        warnings.append(
            f"The queues are up to {spread:,} points apart, and {factors} factors give at most "
            f"{earned:,.0f} for waiting and fair-share. So neither lifts a job of the lightest "
            "queue above a new one of the heaviest."
        )
    if site.fitted:
        weights = site.priority.weights.items()
        fitted = ", ".join(f"{name.replace('_', '-')} {x:,.0f}" for name, x in weights if x)
        scaling = (
            f"The points suit the fitted weights ({fitted}), so install.sh scales them to your "
            "real ones for those factors, and stops if yours stand in other ratios."
            if own
            else "The fit has no weights to scale by, so install.sh stops if you have any."
        )
        warnings.append(
            "The site was fitted to a history. Its weights and backfill are a model's. They "
            f"are not your real settings, which `queuetune site read slurm` reads. {scaling}"
        )
    return warnings
