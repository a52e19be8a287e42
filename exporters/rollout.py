"""Chooses the translation for a target, and says in words what applying it would mean."""

import difflib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.exporters.kueue import cohort, workload_classes
from queuetune.exporters.losses import estimate_warning
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.plan import ExportPlan, Translation, listed
from queuetune.exporters.result import Rollout, Step
from queuetune.exporters.router.installation import router_apply, router_undo
from queuetune.exporters.slurm import job_submit, qos, site_factor
from queuetune.exporters.volcano import priority_classes, shared_pool
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.targets import as_applied, supports_mode
from queuetune.simulator.model.workload import Workload

Translator = Callable[[ExportPlan], Translation]
SITE_DIFF = "site.diff"
_FOR_POOLS: dict[Target, Translator] = {
    "volcano": shared_pool.translate,
    "kueue": cohort.translate,
    "slurm": qos.translate,
}
_OVERLAYS: dict[Target, Translator] = {
    "volcano": priority_classes.translate,
    "kueue": workload_classes.translate,
    "slurm": site_factor.translate,
}
_TRIAL = "This is a trial: no job is changed. The figures are those of the real export."


def describe_rollout(
    config: Config, target: Target, settings: Settings, workload: Workload | None = None
) -> Rollout:
    """How the target applies the queues, the risks, and how to try, apply and undo them.

    Nothing is simulated. On a site, the configuration is an overlay.
    """
    settings = settings.resolved(workload) if workload else settings
    plan = plan_for(config, target, settings, ExportOptions(), "a configuration", workload)
    real = translate(plan, target)
    trial = translate(replace(plan, options=ExportOptions(trial=True)), target)
    return Rollout(
        how=(*real.how, real.coexistence),
        risks=(*real.warnings, *estimate_warning(plan.config, target)),
        trial=(*trial.apply, *trial.undo),
        apply=tuple(real.apply),
        undo=tuple(real.undo),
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
    if config.limits:
        raise InputError(
            f"An export to {target.title()} holds only the order of jobs, and this also sets "
            f"{listed(config.limits)}. Export it --to json, or take those out and set them by hand."
        )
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
        points = max(config.queue_points(site))
        applied = Config(
            mode="gang", estimates=config.estimates, queues=applied.queues, points=points
        )
    limits = workload.time_limit[np.isfinite(workload.time_limit)] if workload else np.empty(0)
    longest = float(limits.max()) if limits.size else None
    return ExportPlan(applied, settings.gpus, options, source, site, overlay, longest)


def translate(plan: ExportPlan, target: Target) -> Translation:
    """Raises if the files would harm the site, unless that is accepted or they are a trial's."""
    options = plan.options
    made = (_OVERLAYS if plan.overlay else _FOR_POOLS)[target](plan)
    if made.conflicts and not (options.force or options.trial):
        raise InputError(
            "Nothing was written, because queues with a pool of their own would harm this site. "
            f"{' '.join(made.conflicts)} Add --overlay to keep the site's rules, or --force."
        )
    made = replace(made, warnings=[*made.conflicts, *made.warnings])
    if made.settings:
        before, after = made.settings
        lines = difflib.unified_diff(before, after, "a/site", "b/site", n=len(before), lineterm="")
        diff = "".join(f"{line}\n" for line in lines)
        made = replace(made, diff=diff, files=made.files | {SITE_DIFF: diff})
    return _as_trial(made, plan, target) if options.trial else made


def _as_trial(real: Translation, plan: ExportPlan, target: Target) -> Translation:
    """Only the part that routes, which then just logs."""
    if target == "slurm":
        kept = ["job_submit.lua", "install.sh", "uninstall.sh"]
        read = Step(text="Read what it would do: look for `queuetune trial` in slurmctld's log.")
        apply = [job_submit.INSTALL, job_submit.ENABLE_LUA, read]
        undo = [job_submit.DISABLE_LUA, job_submit.UNINSTALL]
    else:
        kept = ["router.json", "webhook.yaml"]
        read = Step(text="Read what it would do: the router logs a line for each job.")
        apply, undo = [*router_apply(plan), read], [router_undo()]
    files = {name: real.files[name] for name in kept}
    return replace(real, files=files, warnings=[_TRIAL, *real.warnings], apply=apply, undo=undo)
