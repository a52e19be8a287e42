"""Mean JCT, preemptions and verdicts of the gang baselines on the synthetic mixes, over five seeds.

Given a Markdown file with reference tables in the same layout, it also holds the results against
those: the mean to the printed digit, and no stable cell flagged. A cell whose mean moves when
every duration changes in its last bit is called chaotic, and must be within a tenth of its
standard deviation.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from queuetune.base.cores import available_cores
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import generate

SEEDS = range(101, 106)
WARM_UP = 6000
LAST_DIGIT = 0.00051
POLICIES = {
    "FCFS": "fcfs",
    "EASY": "easy",
    "greedy SRPT": "greedy-srpt",
    "SF-SRPT": "serverfilling-srpt",
    "SF-SRPT (area)": "serverfilling-area",
}


@dataclass(frozen=True)
class Cell:
    mix: str
    policy: str
    sigma: float
    cost: float
    noise_model: str = "mean"
    expected_mean: float | None = None
    expected_verdict: str = ""


def own_cells() -> list[Cell]:
    grid = product(("small", "gang"), POLICIES.values(), (0, 0.5, 1, 2), (0, 0.05, 0.2))
    return [
        Cell(mix, policy, sigma, cost)
        for mix, policy, sigma, cost in grid
        if not (policy in ("fcfs", "easy") and cost) and not (policy == "fcfs" and sigma)
    ]


def reference_cells(sheet: Path) -> list[Cell]:
    cells = []
    for line in sheet.read_text().splitlines():
        row = [text.strip() for text in line.strip("|").split("|")]
        if "±" in line and len(row) > 4 and row[1] in POLICIES:
            mean = next(float(text.split("±")[0]) for text in row if "±" in text)
            sigma, cost = (float(text.split()[0].replace("any", "0")) for text in row[2:4])
            model = "median" if "median" in row[2] else "mean"
            cells.append(Cell(row[0], POLICIES[row[1]], sigma, cost, model, mean, row[-1]))
    return cells


@cache
def workload(mix: str, seed: int) -> Workload:
    preset, _, share = mix.rstrip(")").partition("(")
    return generate(preset, seed=seed, p=float(share) if share else None)


def measure(cell: Cell, stretch: float = 1) -> tuple[list[float], float, Counter[str]]:
    settings = Settings(
        gpus=64,
        estimates="noisy",
        sigma=cell.sigma,
        noise_model=cell.noise_model,
        restart_cost=cell.cost,
    )
    means, preemptions, verdicts = [], [], Counter[str]()
    for seed in SEEDS:
        jobs = workload(cell.mix, seed)
        simulator = Simulator(replace(jobs, duration=jobs.duration * stretch), settings)
        run = simulator.run(cell.policy, predict=False)
        means.append(float(np.mean((run.finish - jobs.submit_time)[WARM_UP:])))
        preemptions.append(run.preemptions.mean())
        verdicts[simulator.verdict(run).state] += 1
    return means, float(np.mean(preemptions)), verdicts


def agreement(cell: Cell, means: list[float]) -> str:
    """In a chaotic cell the digits depend on the order of the arithmetic."""
    assert cell.expected_mean is not None
    miss = abs(np.mean(means) - cell.expected_mean)
    if miss <= LAST_DIGIT:
        return "same"
    nudged, _, _ = measure(cell, stretch=np.nextafter(1, 2))
    chaotic = abs(np.mean(nudged) - np.mean(means)) > LAST_DIGIT
    return "chaotic" if chaotic and miss <= 0.1 * np.std(means, ddof=1) else "DIFFERENT"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, nargs="?")
    reference = parser.parse_args().reference
    cells = reference_cells(reference) if reference else own_cells()
    agreements, stable, divergent = Counter[str](), Counter[str](), Counter[str]()
    print(f"{'mix':13}{'policy':20}{'sigma':>10}{'cost':>6}{'mean JCT ± sd':>21}{'preempted':>10}")
    with ThreadPoolExecutor(available_cores()) as pool:
        results = zip(cells, pool.map(measure, cells), strict=True)
        for cell, (means, preemptions, verdicts) in results:
            sigma = f"{cell.sigma:g}{' median' if cell.noise_model == 'median' else ''}"
            line = (
                f"{cell.mix:13}{cell.policy:20}{sigma:>10}{cell.cost:6g}{np.mean(means):11.3f} ± "
                f"{np.std(means, ddof=1):7.3f}{preemptions:10.2f}  {dict(verdicts)}"
            )
            if reference:
                found = agreement(cell, means)
                agreements[found] += 1
                line += f"  {found} ({cell.expected_mean})"
                if cell.expected_verdict != "edge":
                    (stable if cell.expected_verdict == "stable" else divergent).update(verdicts)
            print(line)
    if reference:
        print(f"Means against the reference: {dict(agreements)}")
        print(f"Runs of stable cells: {dict(stable)}; of divergent cells: {dict(divergent)}")
        wrong = agreements["DIFFERENT"] + stable["overload"] + stable["starvation"]
        sys.exit(1 if wrong or not cells else 0)


if __name__ == "__main__":
    main()
