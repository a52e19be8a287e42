"""Our front against the configurations that the PCS paper's search found.

    python -m benchmarks.published_fronts FOLDER [TRACE:SECONDS ...]

FOLDER holds the Philly traces, speedups.csv and configs/. Both sides are simulated again here,
with every prediction. Exits with 1 if a published configuration is not dominated.
"""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean

from benchmarks.search_command import optimize, simulator_for
from queuetune.traces import read_config


def compare(folder: Path, name: str, seconds: float, seed: int) -> bool:
    trace, speedups = folder / f"{name}.csv", folder / "speedups.csv"
    flags = ("--objectives", "avg_jct,avg_prederr", "--holdout", 0, "--seed", seed)
    searched = optimize(trace, speedups, *flags, "--time-limit", seconds)
    print(f"{name}: {searched}")
    simulator, ratios, dominated = simulator_for(trace, speedups), [], []
    for path in sorted(folder.glob(f"configs/{name}-*.json")):
        theirs = simulator.evaluate(read_config(path)).metrics
        config = searched.fastest_within(theirs["avg_prederr"])
        ours = simulator.evaluate(config or "fifo").metrics
        ratios.append(ours["avg_jct"] / theirs["avg_jct"])
        dominated.append(ratios[-1] < 1 and ours["avg_prederr"] <= theirs["avg_prederr"])
        print(
            f"  {path.stem:12} theirs {theirs['avg_jct']:9,.0f} s at {theirs['avg_prederr']:.2f}%"
            f"   ours {ours['avg_jct']:9,.0f} s at {ours['avg_prederr']:.2f}%"
            f"   ratio {ratios[-1]:.3f}   {'dominated' if dominated[-1] else 'NOT dominated'}"
        )
    print(f"  geometric mean of the ratios: {geometric_mean(ratios):.3f}")
    return all(dominated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="*", default=["0e4a51:60", "ee9e8c:300", "6214e9:120"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    runs = [run.split(":") for run in arguments.runs]
    won = [compare(arguments.folder, name, float(limit), arguments.seed) for name, limit in runs]
    sys.exit(not all(won))


if __name__ == "__main__":
    main()
