import io
import json

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.traces import ReadOptions, read_trace

MAY_6 = 1714953600
"""2024-05-06T00:00:00 UTC."""
NINE = MAY_6 + 9 * 3600


def as_file(content):
    if isinstance(content, dict | list):
        content = json.dumps(content)
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


def read(content, speedups=None, **options):
    return read_trace(as_file(content), ReadOptions(**options), speedups)


def refusal(content, error=InputError, **options):
    with pytest.raises(error) as refused:
        read(content, **options)
    return str(refused.value)


def shapes(trace):
    """Each job's GPUs and run time."""
    return list(zip(trace.workload.gpus, trace.workload.duration, strict=True))


def running(trace):
    """The shapes of the jobs that hold GPUs without being scored or learned from."""
    jobs = trace.workload
    assert (jobs.background == jobs.cut_short).all()
    return [shape for shape, marked in zip(shapes(trace), jobs.background, strict=True) if marked]


def notices(trace):
    return "\n".join(trace.notices)


def assert_same(workload, expected):
    for name, column in expected.columns().items():
        np.testing.assert_array_equal(workload.columns()[name], column, err_msg=name)
