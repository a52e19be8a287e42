"""Chooses the translation for a target, and says in words what applying it would mean."""

from dataclasses import replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.base.words import a_few
from queuetune.exporters.kueue import cohort, workload_classes
from queuetune.exporters.losses import estimate_warning
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.plan import ExportPlan, edits_of
from queuetune.exporters.result import CHECK, Rollout, Step, Translation
from queuetune.exporters.router.installation import with_router
from queuetune.exporters.slurm import installation, overlay, qos
from queuetune.exporters.volcano import priority_classes, shared_pool
from queuetune.simulator.exportable import why_no_share, why_not_written
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.targets import as_applied, supports_mode
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import describe_succession

# For a pool that the queues have to themselves, and for an overlay.
_TRANSLATORS = {
    "volcano": (shared_pool.translate, priority_classes.translate),
    "kueue": (cohort.translate, workload_classes.translate),
    "slurm": (qos.translate, overlay.translate),
}
_TRIAL = "This is a trial: no job is changed. The figures are those of the real export."
_NO_TRIAL = Step(
    text="The new queues cannot be tried on real jobs, since that would switch the installed ones "
    "off. Export again without --trial to replace them."
)


def describe_rollout(
    config: Config, target: Target, settings: Settings, workload: Workload | None = None
) -> Rollout:
    """How the target applies the queues, the risks, and how to try, apply and undo them.

    Nothing is simulated. On a site, the configuration is an overlay.
    """
    settings = settings.resolved(workload) if workload else settings
    plan = plan_for(config, target, settings, ExportOptions(), "a configuration", workload)
    real = translate(plan)
    trial = _trial(plan, real)
    return Rollout(
        how=(*real.how, real.coexistence),
        risks=(*real.warnings, *estimate_warning(plan)),
        trial=(*trial.apply, *trial.undo),
        apply=real.apply,
        undo=real.undo,
    )


def plan_for(
    config: Config,
    target: Target,
    settings: Settings,
    options: ExportOptions,
    source: str,
    workload: Workload | None,
) -> ExportPlan:
    """The plan for a configuration as the target applies it."""
    site = settings.cluster
    if not settings.pooled and site.scheduler != target:
        raise InputError(
            f"The site runs {site.scheduler}. Export --to {site.scheduler} or json, or add "
            f"--site none for a pool. For queues that suit {target}, search with --target {target}."
        )
    if options.overlay and settings.pooled:
        raise InputError("An overlay goes on top of a site. Give one with --site.")
    overlay = not settings.pooled and options.overlay is not False
    mode = settings.mode or config.mode or "gang"
    config = config.replace(estimates=config.estimates or settings.estimates or "exact")
    applied = as_applied(config, target, mode if supports_mode(target, mode) else "gang")
    if overlay:
        _require_writable(config, site, workload)
        _require_succession(config, site, options)
        applied = Config(
            mode="gang",
            estimates=config.estimates,
            queues=applied.queues,
            points=max(config.queue_points(site)),
            site=config.site,
        )
    elif config.limits:
        raise InputError(
            f"This sets {a_few(config.limits)}, which only an overlay on a site can hold. Give a "
            "--site and leave out --no-overlay, export it --to json, or take those out."
        )
    limits = workload.time_limit[np.isfinite(workload.time_limit)] if workload else np.empty(0)
    longest = float(limits.max()) if limits.size else None
    return ExportPlan(target, applied, settings.gpus, options, source, site, overlay, longest)


def _require_writable(config: Config, site: Site, jobs: Workload | None) -> None:
    changed = config.applied_to(site)
    reasons = {".".join(x.place): why_not_written(site, x.place) for x in edits_of(config, site)}
    if config.has_max_share:
        reasons["max_share"] = why_no_share(changed, jobs)
    if config.site and not reasons and len(config.queues) == 1:
        raise InputError("There is nothing to export: the site already has these settings.")
    for name, reason in reasons.items():
        if reason:
            raise InputError(
                f"{name} cannot be exported, because {reason}. Take it out and set it by hand, or "
                "export the change --to json."
            )


def _require_succession(config: Config, site: Site, options: ExportOptions) -> None:
    if not (site.installed and site.installed.queues):
        return
    if not (config.brings_queues or config.site):
        raise InputError(
            "There is nothing to export: this is today's policy. To take the installed queues "
            "out, follow the undo steps of their export."
        )
    if (
        config.brings_queues
        and site.scheduler != "slurm"
        and options.prefix != site.installed.prefix
    ):
        raise InputError(
            "The installed queues' router would go on giving jobs its classes. To replace those "
            f"queues, export with --prefix {site.installed.prefix}."
        )


def translate(plan: ExportPlan) -> Translation:
    """Raises if the files would harm the site, unless that is accepted or they are a trial's."""
    real = _own_part(plan)
    if not plan.options.trial:
        return with_router(real, plan) if plan.routes and plan.target != "slurm" else real
    only = _trial(plan, real)
    warnings = [_TRIAL, *real.warnings]
    return real.replace(files=only.files, apply=only.apply, undo=only.undo, warnings=warnings)


def _own_part(plan: ExportPlan) -> Translation:
    """All but the router. Where `plan.edits` has any, its files hold a self-contained check.sh,
    which only reads: it prints what would change, and fails if install.sh would stop."""
    for_pool, for_site = _TRANSLATORS[plan.target]
    if not plan.overlay:
        return for_pool(plan)
    made = for_site(plan)
    return made.replace(how=[*made.how, *describe_succession(plan.config, plan.site)])


def _trial(plan: ExportPlan, real: Translation) -> Translation:
    """The check of the settings, and the part that routes, which then just logs."""
    checks = {name: text for name, text in real.files.items() if name == "check.sh"}
    first = [CHECK] if checks else []
    if not plan.routes:
        return Translation(files=checks, apply=first)
    if plan.replaced:
        return Translation(files=checks, apply=[*first, _NO_TRIAL])
    plan = replace(plan, options=plan.options.replace(trial=True))
    if plan.target == "slurm":
        part, where = installation.installed(plan), "look for `queuetune trial` in slurmctld's log"
    else:
        part = with_router(Translation(files={}), plan)
        where = "the router logs a line for each job"
    read = Step(text=f"Read what it would do: {where}.")
    return part.replace(files=checks | part.files, apply=[*first, *part.apply, read])
