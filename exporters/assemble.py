"""Puts an export together: the target's files, the figures, and the guide to both."""

from dataclasses import replace
from typing import get_args

from queuetune.base.errors import InputError
from queuetune.exporters.alerts import alerts_on, ruled_out
from queuetune.exporters.expectations import Comparison, ExpectedFigures, Subject
from queuetune.exporters.guide import write_guide
from queuetune.exporters.losses import estimate_warning, lost_settings, unfit_jobs
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.plan import json_file
from queuetune.exporters.result import Alternative, Export
from queuetune.exporters.rollout import plan_for, translate
from queuetune.exporters.scope import Scope, scope_of
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.kernels.rules import check_policy
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import TODAY, ExportFormat, Target
from queuetune.simulator.wording import exact_run_times_caveat

_NO_WORKLOAD = "There are no figures without a workload. Add --trace to simulate one."
_ON_A_POOL = "The figures are for a pool with no rules of its own, and leave your site's out."
_BY_LIMITS = (
    "The queues were tuned on {} run times, but Slurm knows only time limits, so the figures are "
    "for those. Search with --estimates limit for queues that suit them."
)


def assemble(subject: Subject, to: ExportFormat, options: ExportOptions) -> Export:
    """Raises if files that change a cluster would starve jobs, unless that is accepted."""
    if to not in get_args(ExportFormat):
        raise InputError(f"Cannot export to {to!r}. Use {', '.join(get_args(ExportFormat))}.")
    settings = subject.settings
    config = subject.config.replace(
        mode=settings.mode, estimates=subject.config.estimates or settings.estimates
    )
    check_policy(config, settings)
    if to != "json":
        return _for_scheduler(subject, config, to, options)
    rules, site = settings.target, settings.cluster
    if settings.pooled:
        target = subject.expect(config, rules) if rules else ExpectedFigures()
        figures = Comparison(subject.expect(config, None), target, subject.today(rules))
    else:
        config = config.replace(points=max(config.queue_points(site)))
        figures = Comparison(target=subject.expect(config, rules), today=subject.today(rules))
    export = _export(subject, config, to, figures, Scope())
    return export.replace(rules=settings.scheduler, not_modelled=site.not_modelled)


def _for_scheduler(subject: Subject, asked: Config, to: Target, options: ExportOptions) -> Export:
    workload, settings = subject.workload, subject.settings
    plan = plan_for(asked, to, settings, options, subject.source, workload)
    plan = replace(plan, mark=subject.mark)
    # What can be refused is refused before any time goes into simulating.
    translate(plan)
    _require_consent(subject.ruled_out, options)
    if not plan.overlay:
        subject = subject.under(settings.replace(site=None))
        workload = subject.workload
    scope = scope_of(plan, workload) if workload else Scope()
    alternatives: list[Alternative] = []
    notes = estimate_warning(plan)
    tuned = subject
    if to == "slurm" and settings.estimates != "limit" and workload and workload.has_limits:
        notes = [_BY_LIMITS.format(settings.estimates)] * plan.routes
        subject = subject.under(subject.settings.replace(estimates="limit"))
    if plan.overlay:
        if scope.alters:
            # Both sides of a comparison must come from one version of the simulator.
            subject = replace(subject, stored_today=None)
        target = subject.within(scope).expect(plan.config, settings.target)
        figures = Comparison(target=target, today=subject.today(settings.target))
    else:
        notes += [_ON_A_POOL] if workload and not settings.pooled else []
        ideal, routed = tuned.expect(asked, None), subject.within(scope)
        fixed = asked.slurm_mapping is not None or settings.target == "slurm"
        if to == "slurm" and not fixed and ideal.searched:
            chosen, alternatives = routed.choose_slurm_mapping(plan.config, ideal.searched)
            plan = replace(plan, config=chosen)
        figures = Comparison(ideal, routed.expect(plan.config, to), subject.today(to))
    _require_consent(ruled_out(subject, figures), options)
    made, export = translate(plan), _export(subject, plan.config, to, figures, scope)
    unfit = unfit_jobs(workload, subject.settings_for(to)) if workload else []
    export = export.replace(**dict(made)).replace(
        rules=to,
        files=made.files | export.files,
        alternatives=[] if scope.unknown else alternatives,
        untranslated=[*lost_settings(asked, plan), *made.untranslated],
        warnings=[*export.warnings, *unfit, *made.warnings, *notes],
        not_modelled=plan.site.not_modelled,
        trial=options.trial,
    )
    return export.replace(files={"README.md": write_guide(export, plan), **export.files})


def _require_consent(why_not: str | None, options: ExportOptions) -> None:
    if why_not and not (options.force or options.trial):
        raise InputError(
            f"This configuration was not exported, because {why_not} "
            "Choose another, or add --force to export it all the same."
        )


def _export(
    subject: Subject, config: Config, to: ExportFormat, figures: Comparison, scope: Scope
) -> Export:
    real, overlay = figures.real, not subject.settings.pooled
    alerts = alerts_on(subject, to, figures, scope)
    caveat = exact_run_times_caveat(subject.settings) if real.searched else []
    shown = Comparison() if scope.unknown else figures
    today, policy = shown.today, todays_policy(subject.settings_as(to))
    return Export(
        to=to,
        source=subject.source,
        mode=config.mode,
        estimates=config.estimates,
        config=config,
        files={"config.json": json_file({"source": subject.source, **config.to_dict()})},
        objectives=subject.objectives,
        ideal=shown.ideal.searched,
        ideal_holdout=shown.ideal.holdout,
        target=shown.target.searched,
        target_holdout=shown.target.holdout,
        today=today.searched,
        today_holdout=today.holdout,
        today_is=policy if today.searched and policy != TODAY else None,
        why_no_figures=scope.unknown or (None if real.searched else _NO_WORKLOAD),
        overlay=overlay,
        trust=subject.checked_trust(),
        alerts=alerts,
        warnings=(*alerts, *scope.notes, *real.warnings, *caveat),
    )
