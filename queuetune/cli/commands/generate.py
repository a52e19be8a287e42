"""`queuetune generate`: a synthetic trace."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from queuetune.base.errors import InputError
from queuetune.cli.options.common import AsJson
from queuetune.cli.render.output import print_json, say
from queuetune.traces.names import Preset


def generate(
    preset: Annotated[
        Preset,
        Option(help="training and sweeps are lifelike; the others are mixes of rigid widths."),
    ] = "training",
    jobs: Annotated[
        int | None, Option(help="[default: 1000 for training and sweeps, else 30000]")
    ] = None,
    gpus: Annotated[int, Option(help="The size of the cluster that it is meant for.")] = 64,
    load: Annotated[float, Option(help="GPU time asked for over GPU time available.")] = 0.85,
    seed: Annotated[int, Option(help="The same seed gives the same trace.")] = 0,
    p: Annotated[
        float | None, Option("--p", help="The share of 64-GPU jobs in rare. [default: 0.0005]")
    ] = None,
    limits: Annotated[
        bool, Option("--limits", help="Give the jobs of training or sweeps time limits.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write here. [default: standard output]")
    ] = None,
    speedups_out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the built-in speed-up curves.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a synthetic trace."""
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
        print_json(traces.Trace(workload).summary(gpus).model_dump(mode="json"))
    elif out:
        span = format_duration(workload.span_seconds)
        say(f"Wrote {len(workload):,} jobs over {span} to {out}, for --gpus {gpus}.")
