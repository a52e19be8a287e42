import io

import pytest

from queuetune import InputError, Settings, Site, read_site
from queuetune.simulator.site_wording import describe_site
from queuetune.traces.sites.site_file import site_text
from tests.simulator.sites.slurm_cases import Dice, random_site

TYPICAL = """\
version: 1
scheduler: slurm                  # the default
nodes:
  - {count: 76, gpus: 3, type: a100, partitions: [gpu]}
limits:
  user: {jobs: 8, gpus: 48}
  accounts: {vision: {gpus: 64}}
priority: {age: 1000, max_age: 7d, fair_share: 10000, half_life: 12h, size: 0}
backfill: {reservations: all, window: 1d}
outages:
  - {from: 2023-03-14T08:00, until: 2023-03-14T20:00}
"""


def read(text):
    return read_site(io.BytesIO(text.encode()))


def test_a_file_is_read_and_put_into_words():
    site = read(TYPICAL)
    assert (site.total_gpus, site.priority.half_life) == (228, 43_200)
    assert site.outages[0].start == 1_678_780_800
    assert describe_site(site) == [
        "228 GPUs: 76 nodes of 3 a100 GPUs in gpu.",
        "Each user runs at most 8 jobs and 48 GPUs at once.",
        "Account vision runs at most 64 GPUs at once.",
        "Priority is 91% fair-share (past use halves in 12h), 9% time waited (up to 7d).",
        "A job may start out of turn unless that delays any blocked job due to start within 1d.",
        "No job starts during 1 outage, 12h in all.",
    ]


@pytest.mark.parametrize(
    ("clean", "written"),
    [
        ("\n", "\r\n"),
        ("version", "\ufeffVersion"),
        ("fair_share: 10000", "fairShare: '10000'"),
        ("half_life: 12h", "half-life: '12:00:00'"),
        ("version: 1", "version: '1'"),
        ("7d", "7-00:00:00"),
        ("slurm  ", "Slurm  "),
        ("2023-03-14T08:00", "2023-03-14 09:00:00+01:00"),
        ("2023-03-14T08:00", "1678780800"),
        ("[gpu]", "gpu"),
        ("outages:", "qos:\noutages:"),
    ],
)
def test_other_spellings_give_the_same_site(clean, written):
    assert read(TYPICAL.replace(clean, written)) == read(TYPICAL)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("jobs: 8", "job: 8", "Line 6: 'job' is no setting of limits.user. Did you mean `jobs`?"),
        ("jobs: 8", "jobs: -1", "Line 6, limits.user.jobs: it should be greater than or equal"),
        ("jobs: 8", "jobs: true", "Line 6, limits.user.jobs: give a value, not true or false"),
        ("gpus: 3, ", "", "Line 4, nodes[1]: add `gpus`."),
        ("7d", "soon", "Line 8, priority.max_age: write a length of time like 7d"),
        ("all", "some", "Line 9, backfill.reservations: it should be a valid integer, or be 'all'"),
        ("14T20", "13T20", "Line 11, outages[1]: `until` must be later than `from`"),
        ("version: 1", "version: 2", "Line 1, version: it should be 1"),
        ("version: 1", "", "Add `version: 1`"),
        ("limits:", "gpus: 9\nlimits:", "Line 5: the nodes hold 228 GPUs, not 9; remove `gpus`"),
        ("limits:", "accounts: {a: {parent: a}}\nlimits:", "Line 5: under `accounts`, 'a' is its"),
        (
            "limits:",
            "partitions: {gpu: {qos: x}}\nlimits:",
            "Line 5: under `partitions`, 'gpu' has",
        ),
        ("slurm  ", "volcano", "Line 5: `limits` needs `scheduler: slurm`"),
        ("{jobs: 8, gpus: 48}", "8", "Line 6, limits.user: give settings by name"),
        ("window: 1d}", "window: 1d", "not valid YAML at line"),
    ],
)
def test_a_mistake_gets_its_line_and_the_remedy(right, wrong, message):
    with pytest.raises(InputError) as refusal:
        read(TYPICAL.replace(right, wrong))
    assert message in str(refusal.value)


@pytest.mark.parametrize("text", ["", "[1]", "version: 1", "a: 1\n---\nb: 2"])
def test_what_is_no_site_is_refused(text):
    with pytest.raises(InputError, match="Site file"):
        read(text)


def test_a_site_survives_its_file_and_json():
    for seed in range(15):
        site = random_site(Dice(seed))
        assert read(site_text(site)) == read(site.model_dump_json()) == site


def test_names_stay_text_in_a_file():
    names = ["no", "007", "1e3", "window", "a: b # c", "*x", "[x", "null", "true", "2023-01-01"]
    site = Site(gpus=8, limits={"accounts": {name: {"jobs": 60} for name in names}})
    assert read(site_text(site)) == site


def test_settings_take_their_size_from_the_site_and_omit_an_absent_one():
    site = read(TYPICAL)
    assert Settings(site=site).gpus == 228
    assert "site" not in Settings(gpus=8).model_dump()
    for change, message in (
        ({"gpus": 8}, "has 228 GPUs, not 8"),
        ({"mode": "elastic"}, "never resizes"),
        ({"target": "kueue"}, "runs slurm, not kueue"),
    ):
        with pytest.raises(InputError, match=message):
            Settings(site=site).replace(**change)
