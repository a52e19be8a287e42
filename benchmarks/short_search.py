"""How near a short search of Lonestar6 comes to what release 0.1.0 found in 120 s.

    python -m benchmarks.short_search lonestar6.csv [--seconds 15]

The figures are of the searched jobs, so they are in sample.
"""

import argparse
from pathlib import Path

from benchmarks.search_command import optimize

RELEASED = {1: 44_497, 5: 34_074, 10: 32_165}
"""The lowest avg_jct within each avg_schederr."""
FLAGS = ("--gpus", 228, "--target", "slurm", "--predict-on", "limit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()
    budget = ("--objectives", "avg_jct,avg_schederr", "--time-limit", arguments.seconds)
    for seed in range(3):
        found = optimize(arguments.trace, None, *FLAGS, *budget, "--seed", seed)
        figures = [point["metrics"] for point in found.front]
        for bound, released in RELEASED.items():
            best = min(one["avg_jct"] for one in figures if one["avg_schederr"] <= bound)
            print(f"{bound}%: {best / released:.3f}", end="  ")
        print(f"seed {seed}; {found}", flush=True)


if __name__ == "__main__":
    main()
