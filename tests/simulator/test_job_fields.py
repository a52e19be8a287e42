"""Every row of the table of a job's fields, through all that goes by the table."""

import io

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.simulator.model.job_requests import ASKED, asked_in, workload_asking
from queuetune.simulator.model.workload import Workload
from queuetune.traces import ReadOptions, read_trace, write_trace
from queuetune.traces.queues.queue_state import QueuedJob

OPTIONAL = [name for name, field in FIELDS.items() if not field.required and name != "job_id"]
IN_FILES = [name for name in OPTIONAL if FIELDS[name].in_files]
NUMBERS = [name for name in OPTIONAL if FIELDS[name].kind != "text"]


def sample(name):
    return {"text": "x", "mark": True}.get(FIELDS[name].kind, 7)


def two_jobs(**columns):
    return Workload.from_columns([1, 0], [1, 2], duration=[5, 5], **columns)


@pytest.mark.parametrize("name", OPTIONAL)
def test_a_field_stays_with_its_job(name):
    values = [sample(name), FIELDS[name].unknown]
    jobs = two_jobs(**{name: values})
    assert (jobs.has(name), two_jobs().has(name)) == (True, False)
    assert not jobs.take(slice(1)).has(name)
    joined = jobs.followed_by(jobs.take(slice(1, 2)))
    np.testing.assert_array_equal(getattr(joined, name), [values[1], values[0], values[0]])


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_out_of_range_is_refused(name):
    with pytest.raises(InputError, match=f"Job '1' has {name} -inf"):
        two_jobs(**{name: [sample(name), -np.inf]})


def test_a_misspelt_field_is_refused():
    with pytest.raises(TypeError, match="no 'users'"):
        two_jobs(users=["a", "b"])


@pytest.mark.parametrize("name", IN_FILES)
def test_a_field_is_written_and_read_under_any_of_its_names(name):
    write_trace(two_jobs(**{name: [sample(name)] * 2}), text := io.StringIO())
    headers = [(other, ()) for other in (name, *FIELDS[name].spellings.split())]
    for header, mapping in [*headers, ("mine", (f"{name}=mine",))]:
        file = io.BytesIO(text.getvalue().replace(f",{name}", f",{header}").encode())
        jobs = read_trace(file, ReadOptions(map=mapping)).workload
        assert list(getattr(jobs, name)) == [sample(name)] * 2, header


@pytest.mark.parametrize("name", ASKED)
def test_an_asked_field_goes_from_a_request_to_a_workload_and_back(name):
    job = QueuedJob(id=1, gpus=2, **{name: sample(name)})
    jobs = workload_asking([job], submit_time=[0], duration=[1])
    assert getattr(jobs, name)[0] == sample(name)
    assert QueuedJob(id=1, **asked_in(jobs, 0)) == job
    with pytest.raises(InputError, match=name):
        job.replace(**{name: "\0" if FIELDS[name].kind == "text" else 0})
