"""Policies side by side, and where the best of them changes."""

from collections.abc import Collection, Mapping, Sequence

from queuetune.base.cores import on_all_cores
from queuetune.base.errors import InputError, LimitError
from queuetune.optimizer.advice.lost_work import about_loss
from queuetune.optimizer.advice.summary import what_if_headline
from queuetune.optimizer.capacity.planning import plan_capacity
from queuetune.optimizer.capacity.sizes import Progress
from queuetune.optimizer.capacity.wanted import Wanted
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.metric_checks import require_jobs_for
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.change_wording import change_instruction
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.checking import trust_of
from queuetune.simulator.experiments.comparison import Comparison, Sweep, SweepStep
from queuetune.simulator.experiments.entrants import Entrant, on_replicas, what_if_of
from queuetune.simulator.experiments.recorded_waits import check_waits
from queuetune.simulator.experiments.replicas import affordable_replicas
from queuetune.simulator.experiments.what_if import factor_label, usual_values, vary, vary_change
from queuetune.simulator.kernels.memory import NO_EFFORT_LIMIT
from queuetune.simulator.kernels.rules import Policy, check_policy
from queuetune.simulator.model.admission import never_admitted, why_never_admitted
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import as_installed, eras, installed_of
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.settings import InForce, Settings
from queuetune.simulator.model.sites.installed import Installed
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import YARDSTICKS, about_yardsticks, exact_run_times_caveat
from queuetune.traces import Trace, workload_of
from queuetune.usecases.simulate import affordable_run, policy_notices

MAX_SWEEP_STEPS = 50
# An elastic job starts at once on a part of its GPUs.
_DELAYS = {"gang": "wait", "elastic": "jct"}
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
    nodes_for: str | None = None,
    gpus_per_node: float | None = None,
    on_progress: Progress | None = None,
    effort_limit: int = NO_EFFORT_LIMIT,
) -> Comparison:
    """Run `baselines` (by default all of the mode's) and the named `policies`.

    `current` is what the cluster runs today. Each of `sweeps` repeats the comparison at the given
    values of one factor or setting of the site, or at the usual ones for None. Each of `sites` adds
    a row: the same jobs under that site's own policy. Those and each configuration are what-ifs,
    which are held against today over replicas. `nodes_for` is a preference to count nodes for.
    A run that costs more than `effort_limit`, or for today a tenth of it, raises TooSlowError.
    """
    if not isinstance(policies, Mapping | None):
        raise InputError(
            "policies maps names to configurations. To choose baselines, use baselines=[...]."
        )
    jobs, tell = workload_of(workload), on_progress or (lambda _: None)
    own_queues = isinstance(current, Config)
    if isinstance(current, Config):
        settings, current = _running(current, settings.resolved(jobs)), TODAY
    simulator = Simulator(jobs, settings)
    settings, goal = simulator.settings, Metric.parse(metric).measured()
    current = current or (TODAY if TODAY in simulator.baselines else None)
    today = "current" if own_queues else current
    entrants: dict[str, Policy] = {today: current} if today and current else {}
    usual = (name for name in simulator.baselines if name != current)
    entrants |= {name: name for name in (usual if baselines is None else baselines)}
    # With no site, a baseline that is asked for alone is taken to be what the cluster runs.
    named = today or (baselines[0] if baselines and len(baselines) == 1 else None)
    real = todays_policy(settings, named)
    against = today or real
    wanted = None if nodes_for is None else Wanted(nodes_for, current or against)
    require_jobs_for([goal.name, *(wanted.metrics if wanted else ())], simulator.workload)
    other_sites = {f"{TODAY} on {name}": Site.of(other) for name, other in (sites or {}).items()}
    for name, policy in (policies or {}).items():
        if entrants.setdefault(name, policy) != policy or name in other_sites:
            raise InputError(f"Two policies are called {name!r}. Rename the configuration.")
    changes = [x for x, policy in entrants.items() if isinstance(policy, Config)]
    what_ifs = [*changes, *other_sites]
    if (what_ifs or wanted) and against not in entrants:
        entrants = {against: against} | entrants
    for policy in entrants.values():
        check_policy(policy, settings)
    rows = {name: (simulator, policy) for name, policy in entrants.items()}
    rows |= {name: (_elsewhere(simulator, x, name), TODAY) for name, x in other_sites.items()}
    variants = {
        factor: _variants(factor, values, (jobs, settings, entrants))
        for factor, values in (sweeps or {}).items()
    }

    # Replicas and counts of nodes repeat this run many times.
    plain = simulator.run(entrants.get(against, against), False, effort_limit // 10)
    replicas = affordable_replicas(plain) if what_ifs or wanted else 1
    needed = {against, *what_ifs}

    def enter(name: str) -> tuple[Entrant, list[str]]:
        own, policy = rows[name]
        tell(f"Simulating {name}")
        run = affordable_run(own, policy, budgets.THOROUGH, effort_limit)
        entrant = on_replicas(own, run, goal, replicas, at_any_cost=name in needed)
        said = [f"{name}: {text}" for text in own.notices if text not in simulator.notices]
        if len(entrant.runs) < replicas and name not in needed:
            said.append(f"{name} is too slow for replicas, so its figures are of one replay.")
        if installed_of(settings) and not installed_of(own.settings):
            said.append(f"{name} runs that site's own rules, without the change that runs today.")
        return entrant, said + policy_notices(name, own, run)

    entered = dict(zip(rows, on_all_cores(enter, rows), strict=True))
    results = {name: entrant.evaluation for name, (entrant, _) in entered.items()}
    judged = {}
    for name in what_ifs:
        (other, said), policy = entered[name], rows[name][1]
        found = what_if_of(entered[against][0], other, goal, _DELAYS[settings.mode or "gang"])
        if found.shut_out and name in other_sites:
            results[name] = _shutting_out(results[name], simulator.workload, other_sites[name])
        lost = about_loss(results[against].metrics, results[name].metrics)
        judged[name] = found.replace(
            headline=what_if_headline(found, results[name].verdict),
            changes=None if isinstance(policy, str) else change_instruction(policy, settings.site),
            notices=[text for text in said if text not in entered[against][1]] + lost,
        )
    swept = []
    for factor, cases in variants.items():
        tell(f"Sweeping {factor}")
        steps = [_step(value, case, goal, replicas) for value, case in cases.items()]
        swept.append(Sweep(factor=factor, label=factor_label(factor, settings), steps=steps))
    runs = {name: entered[name][0].runs for name in entrants}
    as_it_ran = plain if plain.policy == real else simulator.run(real, False, effort_limit)
    runs.setdefault(real, runs[against] if own_queues else [as_it_ran])
    trust = trust_of(as_it_ran, settings)
    capacity = wanted and plan_capacity(plain, settings, wanted, trust, gpus_per_node, on_progress)

    notices = [*simulator.notices, *exact_run_times_caveat(settings)]
    notices += [text for _, said in entered.values() for text in said]
    notices += about_yardsticks(name for name, policy in entrants.items() if policy == name)
    notices += [] if settings.pooled else _site_notices(settings.cluster, entrants, variants)
    plausible = [real, *simulator.baselines] if settings.pooled else [real]
    return Comparison(
        settings=settings,
        jobs=simulator.scored_count,
        metric=goal.name,
        current=today,
        results=results,
        replicas=replicas,
        against=against,
        what_ifs=judged,
        nodes_needed=capacity and capacity.nodes_needed,
        capacity=capacity,
        winner=_winner(results, goal, settings),
        sweeps=swept,
        waits=check_waits(simulator.workload, runs, plausible, eras(settings, jobs)[0]),
        trust=trust,
        other_sites=other_sites,
        notices=list(dict.fromkeys(notices)),
    )


def _running(config: Config, settings: Settings) -> Settings:
    """With a configuration installed that is not stored, and so ran throughout the history."""
    check_policy(config, settings)
    if not (site := settings.site):
        return settings.replace(in_force=InForce(config=config))
    if config.brings_queues:
        site = site.replace(installed=Installed(queues=as_installed(config, site)))
    return settings.replace(site=config.applied_to(site))


def _elsewhere(today: Simulator, site: Site, name: str) -> Simulator:
    """For the jobs that today's site admitted. Those that this one would not are left out."""
    too_wide = "clip" if today.settings.too_wide == "clip" else "drop"
    settings = today.settings.replace(gpus=None, site=site, in_force=None, too_wide=too_wide)
    try:
        return Simulator(today.workload, settings)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _shutting_out(result: Evaluation, jobs: Workload, site: Site) -> Evaluation:
    """With fewer jobs to run, a site would otherwise look the better for it."""
    if not (refused := never_admitted(jobs, site) & ~jobs.background).any():
        return result
    message = f"The site shuts jobs out. {why_never_admitted(jobs, int(refused.argmax()), site)}."
    return result.replace(verdict=result.verdict.replace(feasible=False, message=message))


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


def _step(value: float, case: _Case, goal: Metric, replicas: int) -> SweepStep:
    jobs, settings, entrants = case
    simulator = Simulator(jobs, settings)

    def measure(policy: Policy) -> Evaluation:
        if goal.quantity.needs_predictions:
            run = affordable_run(simulator, policy, budgets.USUAL)
        else:
            run = simulator.run(policy, False)
        return on_replicas(simulator, run, goal, replicas, at_any_cost=False).evaluation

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
