"""What more nodes would buy."""

from queuetune.optimizer.capacity.planning import plan_capacity
from queuetune.optimizer.capacity.sizes import Progress
from queuetune.optimizer.capacity.wanted import Wanted
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.experiments.capacity import HALF_THE_WAIT, Capacity
from queuetune.simulator.experiments.checking import trust_of
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import Trace, workload_of


def what_nodes_buy(
    workload: Workload | Trace,
    settings: Settings,
    preference: str = HALF_THE_WAIT,
    *,
    gpus_per_node: float | None = None,
    on_progress: Progress | None = None,
) -> Capacity:
    """The waits under today's policy with more nodes, and the fewest that meet the preference.

    `gpus_per_node` is for a cluster that lists no nodes. Left out, the history may show it.
    """
    simulator = Simulator(workload_of(workload), settings)
    today = todays_policy(simulator.settings)
    wanted = Wanted(preference, today)
    plain = simulator.run(today, predict=False)
    trust = trust_of(plain, simulator.settings)
    return plan_capacity(plain, simulator.settings, wanted, trust, gpus_per_node, on_progress)
