"""Policies side by side, and where the best of them changes."""

from collections.abc import Collection, Mapping, Sequence

from queuetune.base.cores import on_all_cores
from queuetune.base.errors import InputError, LimitError
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_checks import require_jobs_for
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.checking import trust_of
from queuetune.simulator.experiments.comparison import Comparison, Sweep, SweepStep
from queuetune.simulator.experiments.recorded_waits import check_waits
from queuetune.simulator.experiments.what_if import factor_label, usual_values, vary, vary_change
from queuetune.simulator.kernels.rules import Policy, check_policy
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import YARDSTICKS, about_yardsticks, exact_run_times_caveat
from queuetune.traces import Trace, workload_of
from queuetune.usecases.simulate import affordable_run, policy_notices

MAX_SWEEP_STEPS = 50
_Case = tuple[Workload, Settings, Mapping[str, Policy]]


def compare(
    workload: Workload | Trace,
    settings: Settings,
    policies: Mapping[str, Policy] | None = None,
    *,
    baselines: Sequence[str] | None = None,
    current: Policy | None = None,
    metric: str = "avg_jct",
    sweeps: Mapping[str, Sequence[float] | None] | None = None,
    sites: Mapping[str, Site] | None = None,
) -> Comparison:
    """Run `baselines` (by default all of the mode's) and the named `policies`.

    `current` is what the cluster runs today. Each of `sweeps` repeats the comparison at the given
    values of one factor or setting of the site, or at the usual ones for None. Each of `sites` adds
    a row: the same jobs under that site's own policy.
    """
    if not isinstance(policies, Mapping | None):
        raise InputError(
            "policies maps names to configurations. To choose baselines, use baselines=[...]."
        )
    jobs = workload_of(workload)
    simulator = Simulator(jobs, settings)
    goal = Metric.parse(metric).measured()
    require_jobs_for([goal.name], simulator.workload)
    site, pooled = simulator.settings.cluster, simulator.settings.pooled
    current = current or (TODAY if TODAY in simulator.baselines else None)
    today = "current" if isinstance(current, Config) else current
    entrants: dict[str, Policy] = {today: current} if today and current else {}
    entrants |= {name: name for name in (simulator.baselines if baselines is None else baselines)}
    for name, policy in (policies or {}).items():
        if entrants.setdefault(name, policy) != policy:
            raise InputError(f"Two policies are called {name!r}. Rename the configuration.")
    for policy in entrants.values():
        check_policy(policy, simulator.settings)
    other_sites = {f"{TODAY} on {name}": other for name, other in (sites or {}).items()}
    rows = {name: (simulator, policy) for name, policy in entrants.items()}
    for name, other in other_sites.items():
        elsewhere = simulator.settings.replace(gpus=None, site=other)
        rows[name] = (Simulator(simulator.workload, elsewhere), TODAY)
    variants = {
        factor: _variants(factor, values, (jobs, simulator.settings, entrants))
        for factor, values in (sweeps or {}).items()
    }

    made = on_all_cores(lambda row: affordable_run(*row, budgets.THOROUGH), rows.values())
    results, runs = {}, dict(zip(entrants, made, strict=False))
    notices = [*simulator.notices, *exact_run_times_caveat(simulator.settings)]
    for (name, (own, _)), run in zip(rows.items(), made, strict=True):
        results[name] = own.measure(run, [goal.name])
        notices += [f"{name}: {text}" for text in own.notices if text not in notices]
        notices += policy_notices(name, own, run)
    # With no site, a baseline that is asked for alone is taken to be what the cluster runs.
    named = today or (baselines[0] if baselines and len(baselines) == 1 else None)
    real = todays_policy(simulator.settings, named)
    real_run = runs.get(real) or simulator.run(real, predict=False)
    plausible = [real, *simulator.baselines] if pooled else [real]
    swept = [
        Sweep(
            factor=factor,
            label=factor_label(factor, simulator.settings),
            steps=[_step(value, *case, goal) for value, case in cases.items()],
        )
        for factor, cases in variants.items()
    ]
    notices += about_yardsticks(name for name, policy in entrants.items() if policy == name)
    notices += [] if pooled else _site_notices(site, entrants, variants)
    return Comparison(
        settings=simulator.settings,
        jobs=simulator.scored_count,
        metric=goal.name,
        current=today,
        results=results,
        winner=_winner(results, goal, simulator.settings),
        sweeps=swept,
        waits=check_waits(simulator.workload, runs | {real: real_run}, plausible),
        trust=trust_of(real_run, simulator.settings),
        other_sites=other_sites,
        notices=notices,
    )


def _site_notices(site: Site, policies: Collection[str], factors: Collection[str]) -> list[str]:
    teams, notices = site.scheduler != "slurm", []
    if teams and {"fcfs", "easy"} & {*policies}:
        notices.append(
            "The baselines keep the teams' quotas and ignore priorities. Under easy any job that "
            f"fits starts, since {site.scheduler.title()} reserves nothing."
        )
    if "gpus" in factors:
        notices.append(
            "As the cluster grows, the teams' quotas and limits grow in proportion."
            if teams
            else "As the cluster grows, its caps stay, so jobs that wait for a cap gain nothing."
        )
    return notices


def _variants(factor: str, values: Sequence[float] | None, today: _Case) -> dict[float, _Case]:
    jobs, settings, entrants = today
    steps = sorted(set(values or usual_values(factor, jobs, settings)))
    if len(steps) > MAX_SWEEP_STEPS:
        raise LimitError(f"A sweep has at most {MAX_SWEEP_STEPS} values, not {len(steps)}.")
    cases: dict[float, _Case] = {}
    for value in steps:
        varied, other = vary(factor, value, jobs, settings)
        policies = {name: vary_change(factor, value, x, *today[:2]) for name, x in entrants.items()}
        # A site grows by whole nodes.
        cases[float(other.gpus) if factor == "gpus" else value] = varied, other, policies
    return cases


def _step(
    value: float, jobs: Workload, settings: Settings, entrants: Mapping[str, Policy], goal: Metric
) -> SweepStep:
    simulator = Simulator(jobs, settings)

    def measure(policy: Policy) -> Evaluation:
        if goal.quantity.needs_predictions:
            return simulator.measure(affordable_run(simulator, policy, budgets.USUAL), [goal.name])
        return simulator.evaluate(policy, False, [goal.name])

    results = dict(zip(entrants, on_all_cores(measure, entrants.values()), strict=True))
    return SweepStep(value=value, results=results, winner=_winner(results, goal, settings))


def _winner(results: Mapping[str, Evaluation], goal: Metric, settings: Settings) -> str | None:
    """A diverging run's figures only reflect its length, so it cannot win. On a site the question
    is what to switch to, so neither can a yardstick.
    """
    scores = {
        name: goal.quantity.sign * result.metrics[goal.name]
        for name, result in results.items()
        if result.verdict.feasible and goal.name in result.metrics
        if settings.pooled or name not in YARDSTICKS
    }
    return min(scores, key=scores.__getitem__, default=None)
