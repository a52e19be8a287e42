"""One run of one policy."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from pydantic import PrivateAttr

from queuetune.base.errors import InputError
from queuetune.base.spreadsheet import write_csv
from queuetune.simulator.analysis.evaluation import Evaluation, Verdict
from queuetune.simulator.analysis.metric_checks import require_jobs_for
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.chains import about_chains
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.checking import trust_of
from queuetune.simulator.experiments.holdout import Split, split
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.kernels.memory import NO_EFFORT_LIMIT
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.change_checks import idle_entries
from queuetune.simulator.model.config import Config, ConfigFile
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import exact_run_times_caveat
from queuetune.storage.database import Database
from queuetune.traces import Trace, workload_of
from queuetune.usecases.searching.studies import get_study, study_split


class Simulation(Evaluation):
    """The figures of one run. With a study's split, they are those of the searched jobs."""

    baseline: str | None
    config: ConfigFile | None
    settings: Settings
    jobs: int
    holdout: dict[str, float] | None
    holdout_verdict: Verdict | None
    trust: Trust | None = None
    """How well the site, or with none this baseline, reproduces the recorded waits."""
    simulation_seconds: float
    """The run and its predictions, without loading, compiling or the fair-share run."""
    notices: list[str]
    _runs: list[Run] = PrivateAttr()

    @property
    def run(self) -> Run:
        """Each job's queue, start, finish and predicted finish."""
        return self._runs[0]

    def write_jobs(self, file: TextIO) -> None:
        """A CSV row for each measured job, on the trace's clock."""
        parts = [_job_columns(run) for run in self._runs]
        rows = (row for part in parts for row in zip(*part.values(), strict=True))
        write_csv(file, list(parts[0]), rows)


def _job_columns(run: Run) -> dict[str, Iterable[object]]:
    jobs, rows, names = run.workload, run.scored, run.queue_names
    return {
        "job_id": jobs.job_id[rows],
        "queue": (names[queue] for queue in run.queue[rows]),
        "submit": jobs.submit_time[rows].tolist(),
        **{x: getattr(run, x)[rows].tolist() for x in ("start", "finish", "predicted_finish")},
        "user": jobs.user[rows],
        "gpus": (int(gpus) if gpus.is_integer() else gpus for gpus in jobs.gpus[rows]),
    }


def simulate(
    workload: Workload | Trace,
    settings: Settings,
    policy: Policy,
    *,
    metrics: Sequence[str] = (),
    predict_all: bool = False,
    effort_limit: int = NO_EFFORT_LIMIT,
) -> Simulation:
    """Run a baseline, given by name, or a configuration.

    `metrics` names measures beyond the usual ones, such as `p99.9_jct`. A slow baseline predicts
    a seeded sample of the jobs unless `predict_all`. A run that costs more than `effort_limit`
    raises TooSlowError.
    """
    whole = split(workload_of(workload), settings, 0)
    return _simulate(whole, policy, metrics, predict_all, effort_limit)


def simulate_study(
    db: Database,
    study_id: int,
    policy: Policy,
    *,
    metrics: Sequence[str] = (),
    predict_all: bool = False,
    effort_limit: int = NO_EFFORT_LIMIT,
) -> Simulation:
    """The same on a study's workload, settings and split, which gives its stored figures."""
    metrics = (*get_study(db, study_id).objectives, *metrics)
    return _simulate(study_split(db, study_id), policy, metrics, predict_all, effort_limit)


def evaluate(
    workload: Workload | Trace,
    settings: Settings,
    policies: Iterable[Policy],
    *,
    metrics: Sequence[str] = (),
    workers: int | None = None,
) -> list[Evaluation]:
    """The figures of many policies, with every job predicted, by default on all cores."""
    if isinstance(policies, str | Config):
        raise InputError("evaluate takes a list of policies. For one policy, use simulate.")
    return Simulator(workload_of(workload), settings).evaluate_population(
        policies, workers, metrics
    )


def affordable_run(
    simulator: Simulator, policy: Policy, budget: int, limit: int = NO_EFFORT_LIMIT
) -> Run:
    """A configuration predicts every job. A baseline predicts as many as `budget` pays for."""
    if isinstance(policy, Config):
        return simulator.run(policy, True, limit)
    plain, budget = simulator.run(policy, False, limit), min(budget, limit)
    return run_within(simulator, plain, budget).run if plain.effort < budget else plain


def policy_notices(name: str, simulator: Simulator, run: Run) -> list[str]:
    """What a reader of this run's figures should know."""
    notices = []
    jobs, predicted = run.scored_count, int((run.prediction_weight > 0).sum())
    if predicted == 0:
        notices.append(
            f"{name} is too slow to predict jobs on this workload, so it has no prederr."
        )
    elif predicted < jobs:
        notices.append(
            f"{name} is too slow to predict every job, so its prederr is from a seeded sample of "
            f"{predicted:,} of {jobs:,}."
        )
    policy, estimates = run.policy, simulator.settings.estimates
    if isinstance(policy, Config) and policy.estimates not in (None, estimates):
        notices.append(f"{name} was tuned on {policy.estimates} estimates, not {estimates} ones.")
    site = simulator.settings.cluster
    if isinstance(policy, Config):
        notices += idle_entries(policy, run.workload, site)
        site = policy.applied_to(site)
    return notices + about_chains(run.workload, site)


def _simulate(
    parts: Split, policy: Policy, metrics: Sequence[str], predict_all: bool, limit: int
) -> Simulation:
    metrics = [Metric.parse(name).name for name in metrics]
    require_jobs_for(metrics, parts.whole)
    runs = [
        simulator.run(policy, True, limit)
        if predict_all
        else affordable_run(simulator, policy, budgets.THOROUGH, limit)
        for simulator in parts.parts
    ]
    held_out = parts.holdout.measure(runs[1], metrics) if parts.holdout else None
    name = policy if isinstance(policy, str) else "The configuration"
    simulation = Simulation(
        **dict(parts.search.measure(runs[0], metrics)),
        baseline=policy if isinstance(policy, str) else None,
        config=policy if isinstance(policy, Config) else None,
        settings=parts.search.settings,
        jobs=sum(run.scored_count for run in runs),
        holdout=held_out.metrics if held_out else None,
        holdout_verdict=held_out.verdict if held_out else None,
        trust=_trust(parts.parts[-1], runs[-1]),
        simulation_seconds=sum(run.seconds for run in runs),
        notices=[
            *parts.notices,
            *exact_run_times_caveat(parts.search.settings),
            *policy_notices(name, parts.search, runs[0]),
        ],
    )
    simulation._runs = runs
    return simulation


def _trust(simulator: Simulator, run: Run) -> Trust | None:
    """A configuration never ran on the real cluster, so it is not held against the record."""
    if TODAY in simulator.baselines and run.policy != TODAY:
        run = simulator.run(TODAY, predict=False)
    return trust_of(run, simulator.settings) if isinstance(run.policy, str) else None
