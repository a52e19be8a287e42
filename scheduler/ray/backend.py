"""Holds attempts on an existing Ray cluster, each in a named actor that outlives this process."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import ray
from ray.exceptions import ActorUnavailableError, RayError

from queuetune.scheduler.ray import runner
from queuetune.scheduler.ray.address import check_address
from queuetune.scheduler.ray.dispatch import Order, Sighting

NAMESPACE = "queuetune"
_ANSWER_SECONDS = 0.02
_LOG_SECONDS = 1.0
_NODES_SECONDS = 2.0


@dataclass
class _Link:
    actor: Any
    question: "ray.ObjectRef[runner.RunnerStatus] | None" = None
    log_bytes: int = 0
    log_due: float = 0.0


class RayBackend:
    """Every call may be repeated, by this process or another, with no further effect."""

    def __init__(self, address: str) -> None:
        self._address = check_address(address)
        self._links: dict[str, _Link] = {}
        self._nodes: list[dict[str, float]] = []
        self._nodes_due = 0.0

    def __enter__(self) -> Self:
        ray.cloudpickle.register_pickle_by_value(runner)  # type: ignore[no-untyped-call]
        ray.init(
            address=self._address,
            namespace=NAMESPACE,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
        self._runner: Any = ray.remote(runner.Runner)
        return self

    def __exit__(self, *_: object) -> None:
        ray.shutdown()

    def look(self, orders: Collection[Order]) -> dict[str, Sighting]:
        """What has become of each attempt. Those with no news are left out."""
        sightings: dict[str, Sighting] = {}
        asked = {}
        for order in orders:
            link = self._link(order)
            if link is None:
                sightings[order.name] = "lost"
                continue
            if link.question is None:
                seen = link.log_bytes if time.monotonic() >= link.log_due else None
                link.question = link.actor.status.remote(seen)
            asked[link.question] = order.name
        answered, _ = ray.wait(list(asked), num_returns=len(asked) or 1, timeout=_ANSWER_SECONDS)
        for question in answered:
            if sighting := self._read_answer(self._links[asked[question]]):
                sightings[asked[question]] = sighting
        for order in orders:
            if order.runner is None and order.name not in sightings and self._nodes_for(order):
                sightings[order.name] = "crowded"
        return sightings

    def carry_out(self, orders: Collection[Order], sightings: Mapping[str, Sighting]) -> None:
        """Make new runners, and start or stop the commands of those that have answered."""
        for order in orders:
            link, status = self._link(order), sightings.get(order.name)
            if link is None or not isinstance(status, dict) or order.runner is None:
                continue
            if order.stopping and not status["interrupted"]:
                link.actor.stop.remote(order.grace_period)
            elif not order.stopping and not status["started"]:
                environment = order.environment | self._threads(order)
                link.actor.start.remote(order.runner, list(order.command), environment)

    def linked(self) -> set[str]:
        return set(self._links)

    def names(self) -> set[str]:
        """Every runner on Ray, whoever made it."""
        return {str(name) for name in ray.util.list_named_actors()}

    def release(self, name: str) -> None:
        """End a runner, and so free its GPUs."""
        link = self._links.pop(name, None)
        if actor := link.actor if link else _find(name):
            ray.kill(actor)

    def _nodes_for(self, order: Order) -> list[dict[str, float]]:
        """The resources of each node that could hold the attempt if it were idle."""
        if time.monotonic() >= self._nodes_due:
            nodes = ray.nodes()  # type: ignore[no-untyped-call]
            self._nodes = [node["Resources"] for node in nodes if node["Alive"]]
            self._nodes_due = time.monotonic() + _NODES_SECONDS
        needs = {**order.resources, "GPU": order.gpus}
        return [
            node
            for node in self._nodes
            if all(node.get(name, 0) >= amount for name, amount in needs.items())
        ]

    def _threads(self, order: Order) -> dict[str, str]:
        """Ray allows one thread to a job that reserves no CPU. Give it its GPUs' part of a node."""
        if order.resources.get("CPU"):
            return {}
        parts = [node.get("CPU", 0) * order.gpus / node["GPU"] for node in self._nodes_for(order)]
        return {"OMP_NUM_THREADS": str(max(int(min(parts, default=1)), 1))}

    def _link(self, order: Order) -> _Link | None:
        if order.name not in self._links:
            actor = self._create(order) if order.runner is None else _find(order.name)
            if actor is None:
                return None
            self._links[order.name] = _Link(actor)
        return self._links[order.name]

    def _create(self, order: Order) -> Any:
        resources = dict(order.resources)
        try:
            return self._runner.options(
                name=order.name,
                get_if_exists=True,
                lifetime="detached",
                max_restarts=0,
                num_gpus=order.gpus,
                num_cpus=resources.pop("CPU", 0),
                memory=resources.pop("memory", None),
                resources=resources,
            ).remote()
        except ValueError:
            # One job's demands must not stop the dispatch of the others.
            logging.getLogger(__name__).exception("Ray refused %s", order.name)
            return None

    def _read_answer(self, link: _Link) -> Sighting | None:
        question, link.question = link.question, None
        assert question is not None
        try:
            status: runner.RunnerStatus = ray.get(question)
        except ActorUnavailableError:
            # Out of reach is not dead: the command may still be running.
            return None
        except RayError:
            return "lost"
        if status["log"] is not None:
            link.log_bytes, link.log_due = status["log_bytes"], time.monotonic() + _LOG_SECONDS
        return status


def _find(name: str) -> Any:
    # A lookup that times out raises something else, and so is never taken for a death.
    try:
        return ray.get_actor(name)
    except ValueError:
        return None
