"""`queuetune generate`: a synthetic trace."""

import sys
from pathlib import Path

from queuetune.base.errors import InputError
from queuetune.cli.options.common import AsJson
from queuetune.cli.options.headings import expert, option
from queuetune.cli.render.output import print_json, say
from queuetune.traces.names import Preset


def generate(
    preset: Preset = option(
        "training and sweeps are lifelike; the others are mixes of rigid widths.",
        default="training",
    ),
    jobs: int | None = option("[default: 1000 for training and sweeps, else 30000]"),
    gpus: int = option("The size of the cluster that it is meant for.", default=64),
    load: float = option("GPU time asked for over GPU time available.", default=0.85),
    seed: int = option("The same seed gives the same trace.", default=0),
    p: float | None = expert("The share of 64-GPU jobs in rare. [default: 0.0005]"),
    limits: bool = option("Give the jobs of training or sweeps time limits."),
    out: Path | None = option("Write here. [default: standard output]", "FILE"),
    speedups_out: Path | None = option("Also write the built-in speed-up curves.", "FILE"),
    as_json: AsJson = False,
) -> None:
    """Write a made-up history."""
    from queuetune import traces
    from queuetune.simulator.wording import format_duration

    if as_json and out is None:
        raise InputError("--json needs standard output, so name the trace's file with --out FILE.")
    if out and speedups_out and out.resolve() == speedups_out.resolve():
        raise InputError("--out and --speedups-out name the same file. Give each its own.")
    workload = traces.generate(
        preset, jobs=jobs, gpus=gpus, load=load, seed=seed, p=p, limits=limits
    )
    if speedups_out:
        traces.write_speedups(traces.builtin_speedups(), speedups_out)
    traces.write_trace(workload, out or sys.stdout)
    if as_json:
        print_json(traces.Trace(workload).summary(gpus))
    elif out:
        span = format_duration(workload.span_seconds)
        say(f"Wrote {len(workload):,} jobs over {span} to {out}, for --gpus {gpus}.")
