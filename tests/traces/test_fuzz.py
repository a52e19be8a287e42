"""Damaged files give a sound result or an InputError, and never anything else.

QUEUETUNE_FUZZ_ROUNDS sets how many damaged copies of each sample are tried.
"""

import json
import os
import random
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuetune.base.errors import InputError
from queuetune.traces import read_config, read_speedups
from tests.traces import test_curves_and_configs as side_files
from tests.traces import test_kubernetes as kubernetes
from tests.traces import test_lsf as lsf
from tests.traces import test_other_formats as others
from tests.traces import test_pbs as pbs
from tests.traces import test_preempted_jobs as preempted
from tests.traces import test_sacct as slurm
from tests.traces import test_site_fields as site_fields
from tests.traces.helpers import as_file, read
from tests.traces.test_exported_tables import XDMOD
from tests.traces.test_selection import TABLE
from tests.traces.test_tables import SPELLINGS

pytestmark = pytest.mark.filterwarnings("error")

ROUNDS = int(os.environ.get("QUEUETUNE_FUZZ_ROUNDS", "80"))
ODD_VALUES = [
    *["NaN", "inf", "-Infinity", "-1", "0", "1e308", "1e999", "1e-320", "9" * 30, "9" * 5000],
    *[
        "",
        "null",
        "true",
        "[]",
        "{}",
        '"x"',
        '"\\ud800"',
        "1,234",
        "1.234",
        "²",
        "\u0663",
        "1e99999999999",
    ],
    *["0000-00-00", "9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+23:00", "99:99", "1/2/3"],
    *['"', "|", ",", ";", "\n", "\r", "\t", "\x00", "+", "\\", "*a", "!!int ", "? ", "%"],
]
SACCT = slurm.sacct({"TimelimitRaw": "9"}, {"JobID": "2+1", "TimelimitRaw": "9"})
ATTEMPT = {"start_time": "2017-10-02 09:00:00", "end_time": "2017-10-02 09:10:00"}
TRACES = {
    **{
        name: SPELLINGS[name]
        for name in ("decimal commas", "gzip", "json lines", "xlsx", "parquet")
    },
    "native": TABLE,
    "numbers": "submit_time,gpus,work,noise,wait\n0,1,5,0.1,2\n4.5,2,6,-1,0\n",
    "sacct": SACCT,
    "preempted": preempted.FILES["sacct"],
    "xdmod": XDMOD,
    "bjobs": lsf.bjobs(*[{"EXEC_HOST": "2*a:b", "EFFECTIVE_RESREQ": "rusage[mem=9]"}] * 2),
    "bjobs with spaces": lsf.table(lsf.records({}, {"GPU_NUM": "-"}), " "),
    "bacct": lsf.wrapped(lsf.bacct(lsf.paragraph(), lsf.paragraph("8"))),
    "fixed width": slurm.fixed_width(SACCT, [12, 10, 9, 10, 19, 19, 19, 10, 30, 12]),
    "sacct json": {"jobs": [slurm.json_job(1, whole=1), slurm.json_job(2, whole=1)]},
    "swf": others.swf(1, 9, 2) + others.swf(2, 9, -1, 4),
    "openb": f"{others.OPENB}\na,1,460,Running,0,9,4\n",
    "ray": [others.ray_task(GPU=1)],
    "philly": [
        {
            "jobid": "a",
            "submitted_time": ATTEMPT["start_time"],
            "attempts": [{**ATTEMPT, "detail": [{"gpus": ["gpu0"]}]}],
        }
    ],
    "site fields": site_fields.TABLE,
    "pbs": pbs.entry("S") + pbs.entry(asked="select=2:ngpus=1") + pbs.entry(job="2[1].head"),
    "qstat": pbs.qstat({"1.head": pbs.qstat_job(), "2.head": pbs.qstat_job("R")}),
    "gang": kubernetes.listing(
        *(kubernetes.owned(kubernetes.pod(name), "TFJob", "t") for name in "ab"),
        kubernetes.workload(accumulatedPastExecutionTimeSeconds=9),
    ),
    "kubernetes": kubernetes.listing(
        kubernetes.pod(owner="j"), kubernetes.job(), kubernetes.workload()
    ),
}


def check_trace(content):
    trace = read(content, keep_running=len(content) % 2 == 0)
    workload = trace.workload
    assert np.isfinite([workload.submit_time, workload.gpus, workload.work]).all()
    assert ((workload.gpus > 0) | workload.background).all()
    assert (workload.duration > 0).all()
    json.dumps(trace.summary().model_dump(), allow_nan=False, ensure_ascii=False).encode()


def check_curves(content):
    assert all(np.isfinite(curve).all() for curve in read_speedups(as_file(content)).values())


def check_config(content):
    assert sum(read_config(as_file(content)).shares) == pytest.approx(1)


SAMPLES = {
    **{name: (check_trace, content) for name, content in TRACES.items()},
    "curves": (check_curves, side_files.CURVES),
    "json config": (check_config, side_files.TEXT),
    "yaml config": (check_config, "mode: gang\nqueues:\n- weight: 1\n  max_gpus: 2\n- weight: 3\n"),
}


def damage(content, draw):
    """Cut the file off, change a byte, remove a stretch, or put an odd value in."""
    at = draw.randrange(len(content) + 1)
    odd = draw.choice(ODD_VALUES).encode()
    match draw.randrange(8):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + draw.randbytes(1) + content[at + 1 :]
        case 2:
            return content[:at] + content[at + draw.randrange(40) :]
        case 3:
            return content[:at] + odd + content[at:]
    values = list(re.finditer(rb'(?<=: )"[^"]*"|\d[\w:.+-]*|\[[^][]*\]|\{[^{}]*\}|$', content))
    start, end = draw.choice(values).span()
    return content[:start] + odd + content[end:]


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_give_only_clean_errors(name):
    check, sample = SAMPLES[name]
    original = as_file(sample).read()
    check(original)
    draw = random.Random(name)
    for _ in range(ROUNDS):
        content = original
        for _ in range(draw.choice([1, 1, 2, 4])):
            content = damage(content, draw)
        try:
            with suppress(InputError):
                check(content)
        except Exception as error:
            error.add_note(f"The file was {content[:3000]!r}")
            raise


@settings(max_examples=150)
@given(st.floats(), st.floats(), st.floats())
def test_a_row_of_any_numbers_is_read_exactly_or_refused(submit, gpus, duration):
    text = f"submit_time,gpus,duration\n{submit!r},{gpus!r},{duration!r}\n"
    usable = abs(submit) <= 1e12 and 1e-3 <= gpus <= 1e6 and 1e-9 <= duration <= 1e12
    try:
        workload = read(text, map=["submit_time=submit_time:s"]).workload
    except InputError:
        assert not usable
    else:
        assert usable
        assert (workload.submit_time[0], workload.gpus[0], workload.duration[0]) == (
            submit,
            gpus,
            duration,
        )


@pytest.mark.parametrize("check", [check_trace, check_curves, check_config])
@settings(max_examples=60)
@given(st.binary(max_size=200) | st.text('{}[]",:;|-01 \n\t#ab', max_size=40).map(str.encode))
def test_noise_is_refused(check, content):
    with pytest.raises(InputError):
        check(content)
