"""Puts an export together: the target's files, the figures, and the guide to both."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from queuetune.base.errors import InputError
from queuetune.exporters.alerts import (
    DO_NOT_APPLY,
    starves_unlike_today,
    why_ruled_out,
    worse_than_today,
)
from queuetune.exporters.expectations import Bench, ExpectedFigures
from queuetune.exporters.guide import write_guide
from queuetune.exporters.losses import estimate_warning, lost_settings, unfit_jobs
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.plan import ExportPlan, json_file
from queuetune.exporters.result import Alternative, Export
from queuetune.exporters.rollout import plan_for, translate
from queuetune.exporters.scope import Scope, scope_of
from queuetune.simulator.analysis.metric_names import DEFAULT_OBJECTIVES, Metric
from queuetune.simulator.analysis.trust import Trust, todays_policy
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.kernels.rules import check_policy
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import ExportFormat, Target
from queuetune.simulator.model.reach import SettingsWithReach
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.targets import supports_mode
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import exact_run_times_caveat

Measured = Target | Literal["ideal", "overlay", "today"]
_NO_WORKLOAD = "There are no figures without a workload. Add --trace to simulate one."
_ON_A_POOL = "The figures are for a pool with no rules of its own, and leave your site's out."
_BY_LIMITS = (
    "The queues were tuned on {} run times, but Slurm knows only time limits, so the figures are "
    "for those. Search with --estimates limit for queues that suit them."
)


@dataclass(frozen=True)
class Subject:
    """What is exported, and what it is measured on."""

    source: str
    config: Config
    settings: Settings
    """With the mode and the estimates filled in."""
    workload: Workload | None = None
    holdout: float = 0.0
    objectives: tuple[str, ...] = DEFAULT_OBJECTIVES
    stored: Mapping[Measured, ExpectedFigures] = field(default_factory=dict)
    """Figures under these very settings, which need not be simulated again."""
    trust: Trust | None = None
    """Likewise."""
    ruled_out: str | None = None
    """Why its study rules it out, if it does."""

    def under(self, settings: Settings) -> "Subject":
        if settings == self.settings:
            return self
        return replace(self, settings=settings, stored={}, trust=None)

    def within(self, scope: Scope) -> "Subject":
        """With only those jobs routed that the export routes."""
        if not scope.alters:
            return self
        settings = self.settings
        if scope.reach:
            settings = SettingsWithReach(**dict(settings), reach=scope.reach)
        return replace(self, settings=settings, workload=scope.stopped or self.workload, stored={})

    def bench(self, target: Target | None) -> Bench:
        assert self.workload is not None
        return Bench(self.workload, self.settings_for(target), self.holdout, self.objectives)

    def on_pool(self, config: Config, target: Target | None) -> ExpectedFigures:
        if self.workload is None:
            return ExpectedFigures()
        return self.stored.get(target or "ideal") or self.bench(target).expect(config)

    def on_site(self, config: Config) -> ExpectedFigures:
        if self.workload is None:
            return ExpectedFigures()
        return self.stored.get("overlay") or self.bench(self.settings.target).expect(config)

    def today(self, target: Target | None) -> ExpectedFigures:
        """The figures of the site as it is, or of the usual policy of a pool."""
        if self.workload is None:
            return ExpectedFigures()
        settings = self.settings_for(target)
        stored = self.stored.get("today") if settings.mode == self.settings.mode else None
        predict = not settings.pooled
        return stored or self.bench(target).expect(todays_policy(settings), predict=predict)

    def settings_for(self, target: Target | None) -> Settings:
        mode = self.settings.mode or "gang"
        return self.settings.replace(
            target=target, mode=mode if supports_mode(target, mode) else "gang"
        )

    def checked_trust(self) -> Trust | None:
        if self.trust or self.workload is None:
            return self.trust
        too_wide = "clip" if self.settings.too_wide == "clip" else "drop"
        return check_trust(self.workload, self.settings.replace(too_wide=too_wide))


@dataclass(frozen=True)
class _Figures:
    ideal: ExpectedFigures = field(default_factory=ExpectedFigures)
    target: ExpectedFigures = field(default_factory=ExpectedFigures)
    today: ExpectedFigures = field(default_factory=ExpectedFigures)
    """The site's, or those of the baseline that stands for a pool's present policy."""

    @property
    def real(self) -> ExpectedFigures:
        return self.target if self.target.searched else self.ideal


def assemble(subject: Subject, to: ExportFormat, options: ExportOptions) -> Export:
    """Raises if files that change a cluster would starve jobs, unless that is accepted."""
    settings = subject.settings
    config = subject.config.replace(
        mode=settings.mode, estimates=subject.config.estimates or settings.estimates
    )
    check_policy(config, settings)
    if to != "json":
        return _for_scheduler(subject, config, to, options)
    site, rules = settings.cluster, settings.target
    plan = ExportPlan(config, settings.gpus, options, subject.source, site, not settings.pooled)
    if plan.overlay:
        plan = replace(plan, config=config.replace(points=max(plan.points)))
        figures = _Figures(target=subject.on_site(plan.config))
    else:
        target = subject.on_pool(config, rules) if rules else ExpectedFigures()
        figures = _Figures(subject.on_pool(config, None), target)
    figures = replace(figures, today=subject.today(rules))
    return _export(subject, plan, to, figures, Scope()).replace(rules=settings.scheduler)


def _for_scheduler(subject: Subject, asked: Config, to: Target, options: ExportOptions) -> Export:
    workload = subject.workload
    plan = plan_for(asked, to, subject.settings, options, subject.source, workload)
    # What can be refused is refused before any time goes into simulating.
    translate(plan, to)
    _require_consent(subject.ruled_out, options)
    scope = scope_of(plan, to, workload) if workload else Scope()
    alternatives: list[Alternative] = []
    notes = estimate_warning(plan.config, to)
    if plan.overlay:
        if (
            to == "slurm"
            and subject.settings.estimates != "limit"
            and workload
            and workload.has_limits
        ):
            notes = [_BY_LIMITS.format(subject.settings.estimates)]
            subject = subject.under(subject.settings.replace(estimates="limit"))
        if scope.alters:
            # Both sides of a comparison must come from one version of the simulator.
            subject = replace(subject, stored={})
        target = subject.within(scope).on_site(plan.config)
        figures = _Figures(target=target, today=subject.today(subject.settings.target))
    else:
        notes += [_ON_A_POOL] if workload and not subject.settings.pooled else []
        subject = subject.under(subject.settings.replace(site=None))
        ideal, routed = subject.on_pool(asked, None), subject.within(scope)
        fixed = asked.slurm_mapping is not None or subject.settings.target == "slurm"
        if to == "slurm" and not fixed and ideal.searched:
            chosen, alternatives = routed.bench(to).choose_slurm_mapping(
                plan.config, ideal.searched
            )
            plan = replace(plan, config=chosen)
        figures = _Figures(ideal, routed.on_pool(plan.config, to), subject.today(to))
    _require_consent(_ruled_out(subject, figures), options)
    made = translate(plan, to)
    export = _export(subject, plan, to, figures, scope)
    unfit = unfit_jobs(workload, subject.settings_for(to)) if workload else []
    export = export.replace(
        rules=to,
        files=made.files | export.files,
        alternatives=[] if scope.unknown else alternatives,
        checked=made.checked,
        untranslated=[*lost_settings(asked, plan, to), *made.untranslated],
        warnings=[*export.warnings, *unfit, *made.warnings, *notes],
        coexistence=made.coexistence,
        how=made.how,
        apply=made.apply,
        undo=made.undo,
        diff=made.diff,
        trial=options.trial,
    )
    return export.replace(files={"README.md": write_guide(export, plan), **export.files})


def _ruled_out(subject: Subject, figures: _Figures) -> str | None:
    """A study's verdict stands, even where other rules or options would hide the fault."""
    parts = figures.real.searched, figures.real.holdout
    return (
        subject.ruled_out
        or why_ruled_out(*(x.verdict if x else None for x in parts))
        or starves_unlike_today(figures.real, figures.today)
    )


def _require_consent(ruled_out: str | None, options: ExportOptions) -> None:
    if ruled_out and not (options.force or options.trial):
        raise InputError(
            f"This configuration was not exported, because {ruled_out} "
            "Choose another, or add --force to export it all the same."
        )


def _alerts(subject: Subject, to: ExportFormat, figures: _Figures, scope: Scope) -> list[str]:
    settings = subject.settings if to == "json" else subject.settings_for(to)
    # A job's wait ends at its first start, so only its JCT shows what evictions and shares cost.
    goals = ["avg_wait", "avg_jct"] if settings.mode == "gang" else ["avg_jct"]
    goals += [x for x in subject.objectives[:1] if not Metric.parse(x).quantity.needs_predictions]
    worse = worse_than_today(figures.real, figures.today, todays_policy(settings), goals)
    if worse and scope.unknown:
        worse += " That is with every job routed."
    ruled_out = _ruled_out(subject, figures)
    return list(filter(None, [worse, ruled_out and f"{DO_NOT_APPLY}: {ruled_out}"]))


def _export(
    subject: Subject, plan: ExportPlan, to: ExportFormat, figures: _Figures, scope: Scope
) -> Export:
    config, real = plan.config, figures.real
    assert config.mode
    assert config.estimates
    alerts = _alerts(subject, to, figures, scope)
    caveat = exact_run_times_caveat(subject.settings) if real.searched else []
    shown = _Figures() if scope.unknown else figures
    today = shown.today if plan.overlay else ExpectedFigures()
    return Export(
        to=to,
        source=plan.source,
        mode=config.mode,
        estimates=config.estimates,
        config=config,
        files={"config.json": json_file({"source": plan.source, **config.to_dict()})},
        objectives=subject.objectives,
        ideal=shown.ideal.searched,
        ideal_holdout=shown.ideal.holdout,
        target=shown.target.searched,
        target_holdout=shown.target.holdout,
        today=today.searched,
        today_holdout=today.holdout,
        why_no_figures=scope.unknown or (None if real.searched else _NO_WORKLOAD),
        overlay=plan.overlay,
        trust=subject.checked_trust(),
        alerts=alerts,
        warnings=(*alerts, *scope.notes, *real.warnings, *caveat),
        not_modelled=plan.site.not_modelled,
    )
