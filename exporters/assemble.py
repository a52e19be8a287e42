"""Puts an export together: the target's files, the figures, and the guide to both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from queuetune.exporters.expectations import Bench, Expectation
from queuetune.exporters.guide import write_guide
from queuetune.exporters.kueue import cohort
from queuetune.exporters.losses import estimate_warning, lost_settings, unfit_jobs
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.plan import ExportPlan, Translation, json_file
from queuetune.exporters.result import Alternative, Export
from queuetune.exporters.slurm import qos
from queuetune.exporters.volcano import shared_pool
from queuetune.simulator.analysis.metric_names import DEFAULT_OBJECTIVES
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import ExportFormat, Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.targets import as_applied, supports_mode
from queuetune.simulator.model.workload import Workload

_TRANSLATORS: dict[Target, Callable[[ExportPlan], Translation]] = {
    "volcano": shared_pool.translate,
    "kueue": cohort.translate,
    "slurm": qos.translate,
}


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
    stored: Mapping[Target | None, Expectation] = field(default_factory=dict)
    """Figures that need not be simulated again."""

    def bench(self, target: Target | None) -> Bench:
        assert self.workload is not None
        return Bench(self.workload, self.settings_for(target), self.holdout, self.objectives)

    def figures(self, config: Config, target: Target | None) -> Expectation:
        if self.workload is None:
            return Expectation()
        return self.stored.get(target) or self.bench(target).figures(config)

    def settings_for(self, target: Target | None) -> Settings:
        mode = self.settings.mode or "gang"
        return self.settings.replace(
            target=target, mode=mode if supports_mode(target, mode) else "gang"
        )


def assemble(subject: Subject, to: ExportFormat, options: ExportOptions) -> Export:
    settings = subject.settings
    config = subject.config.replace(
        mode=settings.mode, estimates=subject.config.estimates or settings.estimates
    )
    if to != "json":
        return _for_scheduler(subject, config, to, options)
    rules = settings.target
    target = subject.figures(config, rules) if rules else Expectation()
    plan = ExportPlan(config, settings.gpus, options, subject.source)
    return _export(subject, plan, to, subject.figures(config, None), target).replace(rules=rules)


def _for_scheduler(subject: Subject, asked: Config, to: Target, options: ExportOptions) -> Export:
    settings = subject.settings_for(to)
    applied = as_applied(asked, to, settings.mode or "gang")
    # Bad options are refused before any time goes into simulating.
    _TRANSLATORS[to](ExportPlan(applied, settings.gpus, options, subject.source))
    ideal = subject.figures(asked, None)
    alternatives: list[Alternative] = []
    fixed = asked.slurm_mapping is not None or subject.settings.target == "slurm"
    if to == "slurm" and not fixed and ideal.searched:
        applied, alternatives = subject.bench(to).choose_slurm_mapping(applied, ideal.searched)
    target = subject.figures(applied, to)
    plan = ExportPlan(applied, settings.gpus, options, subject.source)
    translation = _TRANSLATORS[to](plan)
    export = _export(subject, plan, to, ideal, target)
    export = export.replace(
        rules=to,
        files=translation.files | export.files,
        alternatives=alternatives,
        checked=translation.checked,
        untranslated=[*lost_settings(asked, applied, to), *translation.untranslated],
        warnings=[
            *export.warnings,
            *(unfit_jobs(subject.workload, settings) if subject.workload else []),
            *translation.warnings,
            *estimate_warning(applied, to),
        ],
        coexistence=translation.coexistence,
        apply=translation.apply,
        undo=translation.undo,
        diff=translation.diff,
    )
    return export.replace(files={"README.md": write_guide(export, plan), **export.files})


def _export(
    subject: Subject, plan: ExportPlan, to: ExportFormat, ideal: Expectation, target: Expectation
) -> Export:
    config = plan.config
    assert config.mode
    assert config.estimates
    real = target if target.searched else ideal
    unstable = [
        part.verdict.message
        for part in (real.searched, real.holdout)
        if part and not part.verdict.feasible
    ]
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
        warnings=tuple(real.warnings or unstable[:1]),
    )
