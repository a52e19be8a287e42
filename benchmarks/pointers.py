"""What passing the world as one pointer gains over numba's own named tuples of arrays.

    python -m benchmarks.pointers

The same kernel is compiled both ways, each in a new process with an empty cache.
"""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace
from typing import Any


def use_named_tuples() -> None:
    """To be called before any kernel is imported."""
    from numba import types

    from queuetune.simulator.compiling import compiler, pointers

    def members(world: Any) -> dict[str, Any]:
        classes = (getattr(kind, "instance_class", None) for kind in world.types)
        return {
            name: SimpleNamespace(source_class=source)
            for name, source in zip(world.fields, classes, strict=True)
        }

    def move(target: Any, to: int, source: Any, start: int, count: int) -> None:
        for step in range(count):
            offset = step if to <= start else count - 1 - step
            target[to + offset] = source[start + offset]

    types.BaseNamedTuple.members = property(members)
    pointers.borrow, pointers.move = (lambda *values: values), compiler.inline(move)  # type: ignore[assignment]


def measure(named_tuples: bool) -> tuple[float, float, float]:
    """The seconds of compiling and of an evaluation, and the mean predicted finish."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        if named_tuples:
            use_named_tuples()
        from queuetune import Config, Settings, generate
        from queuetune.simulator.simulator import Simulator

        simulator = Simulator(generate(jobs=10_000, load=0.95), Settings(gpus=64, mode="gang"))
        config = Config(queues=[{"weight": 3, "max_size": 40_000}, {"weight": 1}], backfill="all")
        began = time.perf_counter()
        predicted = simulator.run(config).predicted_finish.mean()
        compiling = time.perf_counter() - began
        return compiling, min(simulator.run(config).seconds for _ in range(5)), predicted


def main() -> None:
    results = []
    for name, named_tuples in (("one pointer", False), ("named tuples", True)):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            compiling, running, predicted = process.submit(measure, named_tuples).result()
        print(
            f"{name:<13} compiles in {compiling:.0f} s, runs in {running * 1e3:.0f} ms", flush=True
        )
        results.append((compiling, running, predicted))
    (compiling, running, predicted), supported = results
    assert predicted == supported[2]
    print(f"Ratios: {supported[0] / compiling:.1f} to compile, {supported[1] / running:.1f} to run")


if __name__ == "__main__":
    main()
