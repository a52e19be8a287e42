"""Puts an export together: the target's files, the figures, and the guide to both."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from queuetune.exporters.expectations import Bench, ExpectedFigures, ruled_out_warning
from queuetune.exporters.guide import write_guide
from queuetune.exporters.losses import estimate_warning, lost_settings, unfit_jobs
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.plan import ExportPlan, json_file
from queuetune.exporters.result import Alternative, Export
from queuetune.exporters.rollout import plan_for, translate
from queuetune.simulator.analysis.metric_names import DEFAULT_OBJECTIVES
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import TODAY, ExportFormat, Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.targets import supports_mode
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import exact_run_times_caveat

Measured = Target | Literal["ideal", "overlay", "today"]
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
    warnings: tuple[str, ...] = ()

    def under(self, settings: Settings) -> "Subject":
        if settings == self.settings:
            return self
        return replace(self, settings=settings, stored={}, trust=None)

    def bench(self, target: Target | None) -> Bench:
        assert self.workload is not None
        return Bench(self.workload, self.settings_for(target), self.holdout, self.objectives)

    def on_pool(self, config: Config, target: Target | None) -> ExpectedFigures:
        if self.workload is None:
            return ExpectedFigures()
        return self.stored.get(target or "ideal") or self.bench(target).expect(config)

    def on_site(self, config: Config, partitions: tuple[str, ...]) -> list[ExpectedFigures]:
        """The overlay's figures, and today's."""
        if self.workload is None:
            return [ExpectedFigures(), ExpectedFigures()]
        bench = self.bench(self.settings.target)
        overlay = bench.expect(config, partitions) if partitions else self.stored.get("overlay")
        return [overlay or bench.expect(config), self.stored.get("today") or bench.expect(TODAY)]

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


def assemble(subject: Subject, to: ExportFormat, options: ExportOptions) -> Export:
    settings = subject.settings
    config = subject.config.replace(
        mode=settings.mode, estimates=subject.config.estimates or settings.estimates
    )
    if to != "json":
        return _for_scheduler(subject, config, to, options)
    site, rules = settings.site, settings.target
    if site:
        config = config.replace(points=max(config.queue_points(site)))
    plan = ExportPlan(config, settings.gpus, options, subject.source, site, overlay=bool(site))
    if site:
        figures = ExpectedFigures(), *subject.on_site(config, ())
        return _export(subject, plan, to, *figures).replace(rules=site.scheduler)
    target = subject.on_pool(config, rules) if rules else ExpectedFigures()
    ideal = subject.on_pool(config, None)
    return _export(subject, plan, to, ideal, target, ExpectedFigures()).replace(rules=rules)


def _for_scheduler(subject: Subject, asked: Config, to: Target, options: ExportOptions) -> Export:
    workload = subject.workload
    plan = plan_for(asked, to, subject.settings, options, subject.source, workload)
    # Bad options, and harm to the site, are refused before any time goes into simulating.
    translate(plan, to)
    alternatives: list[Alternative] = []
    ideal = today = ExpectedFigures()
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
        target, today = subject.on_site(plan.config, options.partitions if to == "slurm" else ())
    else:
        notes += [_ON_A_POOL] if plan.site and workload else []
        subject = subject.under(subject.settings.replace(site=None))
        ideal = subject.on_pool(asked, None)
        fixed = asked.slurm_mapping is not None or subject.settings.target == "slurm"
        if to == "slurm" and not fixed and ideal.searched:
            chosen, alternatives = subject.bench(to).choose_slurm_mapping(
                plan.config, ideal.searched
            )
            plan = replace(plan, config=chosen)
        target = subject.on_pool(plan.config, to)
    made = translate(plan, to)
    export = _export(subject, plan, to, ideal, target, today)
    unfit = unfit_jobs(workload, subject.settings_for(to)) if workload else []
    export = export.replace(
        rules=to,
        files=made.files | export.files,
        alternatives=alternatives,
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


def _export(
    subject: Subject,
    plan: ExportPlan,
    to: ExportFormat,
    ideal: ExpectedFigures,
    target: ExpectedFigures,
    today: ExpectedFigures,
) -> Export:
    config = plan.config
    assert config.mode
    assert config.estimates
    real = target if target.searched else ideal
    verdicts = [part.verdict if part else None for part in (real.searched, real.holdout)]
    ruled_out = ruled_out_warning(*verdicts) or subject.warnings
    caveat = exact_run_times_caveat(subject.settings) if real.searched else []
    return Export(
        to=to,
        source=plan.source,
        mode=config.mode,
        estimates=config.estimates,
        config=config,
        files={"config.json": json_file({"source": plan.source, **config.to_dict()})},
        objectives=subject.objectives,
        ideal=ideal.searched,
        ideal_holdout=ideal.holdout,
        target=target.searched,
        target_holdout=target.holdout,
        today=today.searched,
        today_holdout=today.holdout,
        overlay=plan.overlay,
        trust=subject.checked_trust(),
        warnings=(*ruled_out, *real.warnings, *caveat),
    )
