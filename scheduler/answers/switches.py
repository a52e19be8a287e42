"""Says what a cluster's last switch of configuration changed."""

from queuetune.base.words import counted
from queuetune.scheduler.cluster_spec import ClusterSpec, Regime
from queuetune.scheduler.views import Switch

_SOURCES = {
    "stated": "stated run times",
    "limit": "time limits",
    "history": "each job's last runs",
    "learned": "learned run times",
}


def describe_switch(spec: ClusterSpec) -> Switch | None:
    if (old := spec.previous) is None:
        return None
    new = spec.regime
    changes = [f"It runs {_name(new)}, in place of {_name(old)}."]
    if new.expectation and (count := len(new.config.queues)) != len(old.config.queues):
        changes.append(f"It has {counted(count, 'queue')}, not {len(old.config.queues)}.")
    for words, now, before in (
        ("It is in {} mode", new.mode, old.mode),
        ("Its queues follow {}", _rules(new, spec), _rules(old, spec)),
        ("Jobs are scheduled on {}", _SOURCES[new.estimates], _SOURCES[old.estimates]),
        ("Predictions use {}", _SOURCES[new.predict_on], _SOURCES[old.predict_on]),
    ):
        if now != before:
            changes.append(f"{words.format(now)}, not {before}.")
    if added := sorted(set(new.models) - set(old.models)):
        changes.append(f"It has gained speed-up curves for {', '.join(added)}, which stay.")
    if (study := new.expectation) and study.gpus not in (None, spec.gpus):
        changes.append(
            f"Study {study.study} had {study.gpus:,} GPUs and this cluster has {spec.gpus:,}, "
            "so the study's figures may not hold."
        )
    if spec.watched:
        changes.append(f"Only predictions change, and nothing in {spec.scheduler_name}.")
    return Switch(before=_name(old), changes=tuple(changes))


def _name(regime: Regime) -> str:
    if regime.expectation:
        return f"point {regime.expectation.point}"
    config = regime.config
    if len(config.queues) == 1 and not (config.site or config.queues[0].max_share):
        return "one queue for all jobs"
    return f"a configuration of {counted(len(config.queues), 'queue')}"


def _rules(regime: Regime, spec: ClusterSpec) -> str:
    scheduler = spec.site.scheduler if spec.site else regime.target
    return f"{scheduler.title()}'s rules" if scheduler else "ideal fair queueing"
