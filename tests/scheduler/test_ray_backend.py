"""Placement on a real Ray of two nodes."""

import pytest

from queuetune.scheduler.ray.dispatch import Order
from tests.support.ray_cluster import ray_cluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.isolated


def order(name, gpus, runner=None, **resources):
    command = ("sh", "-c", "echo $OMP_NUM_THREADS")
    return Order(name, 1, 1, gpus, resources, command, {}, runner, False, 1)


def test_a_job_waits_while_the_free_gpus_are_spread_over_nodes():
    pytest.importorskip("ray")
    from queuetune.scheduler.ray.backend import RayBackend

    with ray_cluster(cpus=2, gpus=2, resources={"a": 1}) as cluster:
        cluster.add_node(cpus=2, gpus=2, resources={"b": 1})
        with RayBackend(cluster.address) as backend:

            def status(each):
                seen = backend.look([each]).get(each.name)
                return seen if isinstance(seen, dict) else None

            for narrow in (order("left", 1, a=1), order("right", 1, b=1)):
                wait_until(lambda narrow=narrow: status(narrow))
            wide = order("wide", 2)
            assert backend.look([wide, order("too-wide", 3)]) == {"wide": "crowded"}

            backend.release("left")
            placed = wait_until(lambda: status(wide))
            bound = order("wide", 2, placed["identity"])
            backend.carry_out([bound], {"wide": placed})
            assert wait_until(lambda: (status(bound) or {}).get("log")) == b"2\n"
