import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuetune import Site, read_scheduler, read_site
from queuetune.traces import read_config
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.sites.site_file import site_json, site_text

NAMES = "010 1e3 0x10 0o7 1_000 1.10 +1 .inf 1:30 no true null Null ~ 2023-01-01 2023-1-1T8:00:00Z"
SLURM = """\
version: 1
nodes: [{gpus: 8, partitions: [NAME]}]
limits: {users: {NAME: {jobs: 1}}, accounts: {NAME: {jobs: 2}}}
accounts:
  NAME: {default_qos: NAME, users: {NAME: {default_qos: NAME}}}
  child: {parent: NAME}
qos: {NAME: {priority: 1}}
partitions: {NAME: {qos: NAME}}
"""
KUEUE = """\
version: 1
scheduler: kueue
gpus: 8
kueue:
  default_queue: NAME
  cohorts: [{name: NAME}]
  priority_classes: [{name: NAME, value: 1}]
  queues: [{name: NAME, cohort: NAME, local_queues: [NAME], quotas: [{flavour: NAME, gpus: 8}]}]
"""


def file(text):
    return io.BytesIO(text.encode())


def read(text):
    return read_site(file(text))


@pytest.mark.parametrize("text", [SLURM, KUEUE], ids=["slurm", "kueue"])
@pytest.mark.parametrize("name", NAMES.split())
def test_a_name_stays_as_written(text, name):
    site = read(text.replace("NAME", name))
    assert site.model_dump_json() == read(text).model_dump_json().replace("NAME", name)
    assert read(site_text(site)) == read(site_json(site)) == read(site.model_dump_json()) == site


def test_names_that_are_equal_as_numbers_stay_apart():
    site = read("version: 1\nnodes: {gpus: 8, type: 1.10}\naccounts: {010: , 10: , 1e1: , 0xa: }")
    assert (site.nodes[0].type, list(site.accounts)) == ("1.10", ["010", "10", "1e1", "0xa"])


def test_null_leaves_a_setting_out_where_nothing_is_called_so():
    site = read("version: 1\nnodes: {gpus: 8, type: null}\naccounts: {null: {default_qos: null}}")
    assert site == Site(nodes=[{"gpus": 8}], accounts={"null": {}})


@pytest.mark.parametrize("number", ["1000", "01000", "1_000", "1e3", "0x3e8", "1000.0", "'1000'"])
def test_a_number_is_still_a_number(number):
    assert read(f"version: 1\ngpus: {number}").gpus == 1000


@given(st.text(max_size=200).map(lambda x: clean_text(clean_text(x))).filter(bool))
def test_any_name_of_a_history_survives_a_file(name):
    site = Site(nodes=[{"gpus": 1, "type": name}], limits={"users": {name: {"jobs": 1}}})
    assert read(site_text(site)) == read(site_json(site)) == site


def test_a_long_name_is_not_cut():
    site = Site(gpus=8, accounts={"a" * 252 + end: {} for end in "bc"})
    assert read(site_text(site)) == site


def test_names_in_dumps_and_configurations_stay_too():
    dump = "kind: Queue\nmetadata: {name: 010}\nspec: {deserved: {nvidia.com/gpu: 8}}"
    assert read_scheduler("volcano", [file(dump)]).site.volcano.queues[0].name == "010"
    assert read_config(file("queues: [{name: 010, weight: 1}]")).queues[0].name == "010"
