"""What would be read wrongly in silence is asked about: clusters, encodings and limits' units."""

import gzip
import re

import pytest

from queuetune.base.errors import InputError
from queuetune.traces import read_config, read_speedups
from queuetune.traces.sites.slurm import read_slurm
from tests.traces import test_pbs as pbs
from tests.traces.helpers import as_file, notices, read, refusal
from tests.traces.test_sacct import json_job, sacct

CLUSTERS = "submit,gpus,duration,cluster\n0,1,9,east\n1,1,9,west\n2,1,9,west\n3,0,9,cpus\n"
USERS = "submit,gpus,duration,user\n0,1,9,müller\n1,1,9,möller\n"


@pytest.mark.parametrize(
    "content",
    [
        CLUSTERS,
        sacct({"Cluster": "east"}, {"Cluster": "west"}, {"Cluster": "west"}),
        {"jobs": [json_job(n) | {"cluster": x} for n, x in enumerate(["east", "west", "west"])]},
        "".join(pbs.entry(job=job) for job in ("1.east", "1.west", "2.west.example.org")),
    ],
    ids=["table", "sacct", "sacct json", "pbs"],
)
def test_several_clusters_are_listed_to_choose_from(content):
    assert re.search(r"2 clusters.*'west' \(2\), 'east' \(1\).*--source-cluster", refusal(content))
    assert len(read(content, source_clusters=["west"]).workload) == 2


def test_clusters_share_a_pool_only_if_all_are_named():
    assert "simulated as one" in notices(read(CLUSTERS, source_clusters=["east,west"]))
    assert len(read(CLUSTERS, until="1").workload) == 1


@pytest.mark.parametrize(
    "text",
    [
        USERS,
        sacct({"User": "müller"}, {"User": "möller"}),
        pbs.entry().replace("ann", "müller") + pbs.entry(job="2.head").replace("ann", "möller"),
        '[{"submit": 0, "gpus": 1, "duration": 9, "user": "müller"},'
        '{"submit": 0, "gpus": 1, "duration": 9, "user": "möller"}]',
    ],
    ids=["table", "sacct", "pbs", "json"],
)
def test_bytes_that_are_not_utf8_are_refused_until_the_encoding_is_named(text):
    content = text.encode("cp1252")
    assert re.search("0xfc, is not UTF-8.*--encoding cp1252", refusal(content))
    assert "is not ASCII" in refusal(content, encoding="ascii")
    assert read(content, encoding="cp1252").workload.user.tolist() == ["müller", "möller"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_bad_byte_far_into_a_file_is_found_by_its_line(pack):
    content = USERS.encode() + b"2,1,9,bo\n" * 200_000 + b"3,1,9,b\x81\n4,1,9,bo\n"
    assert refusal(pack(content)).startswith("Line 200004, which has the byte 0x81")


def test_bytes_that_json_has_escaped_keep_names_apart():
    names = ("m\udcfcller", "m\udcf6ller")
    tables = [{"submit": 0, "gpus": 1, "duration": 9, "user": name} for name in names]
    listing = {"jobs": [json_job(n) | {"user": name} for n, name in enumerate(names)]}
    assert [read(content).summary().users for content in (tables, listing)] == [2, 2]


@pytest.mark.parametrize("reader", [read_config, read_speedups, lambda file: read_slurm([file])])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_files_with_no_option_for_it_are_to_be_saved_as_utf8(reader, encoding):
    with pytest.raises(InputError, match=r"(?i)save .* as UTF-8") as refused:
        reader(as_file("model: müller\n".encode(encoding)))
    assert "--encoding" not in str(refused.value)


def limits(*pairs, name="limit"):
    rows = (f"{at},1,{run},{limit}\n" for at, (run, limit) in enumerate(pairs))
    return f"submit,gpus,duration,{name}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("content", "column", "unit", "first_limit"),
    [
        (limits((300, 60), (500, 120), (10, 60)), "limit", "min", 3600),
        (limits((900, 4), (5000, 24), name="Req time"), "Req time", "h", 4 * 3600),
        (limits((9000, 4), (50_000, 24), name="limit_min"), "limit_min", "h", 4 * 3600),
        (limits((3000, 60), (5000, 120), name="limit_s"), "limit_s", "min", 3600),
        (sacct(*[{"TimelimitRaw": "1"}] * 2), "TimelimitRaw", "h", 3600),
    ],
    ids=["minutes", "hours", "misnamed", "said to be seconds", "sacct"],
)
def test_limits_in_a_doubtful_unit_are_asked_about(content, column, unit, first_limit):
    remedy = f"time_limit={column}:{unit}"
    assert f"column {column!r}" in refusal(content)
    assert f"as in --map '{remedy}'" in refusal(content)
    assert read(content, map=[remedy]).workload.time_limit[0] == first_limit


@pytest.mark.parametrize(
    ("pairs", "unit", "first_limit"),
    [
        ([(3000, 60), (5000, 120), (10, 60)], "minutes", 3600),
        ([(9000, 4), (50_000, 24)], "hours", 4 * 3600),
        ([(5, 60)] * 35 + [(3000, 60)] * 15, "minutes", 3600),
    ],
    ids=["minutes", "hours", "most jobs are brief"],
)
def test_limits_that_fit_only_one_unit_are_read_in_it(pairs, unit, first_limit):
    trace = read(limits(*pairs))
    assert trace.workload.time_limit[0] == first_limit
    assert f"'limit' counts {unit}" in notices(trace)


def test_every_remedy_for_outlasted_limits_settles_the_question():
    content = limits((900_000, 3600), (800_000, 3600))
    remedies = re.findall(r"--map '([^']*)'", refusal(content))
    assert {"duration=duration:ms", "time_limit=limit:seconds", "time_limit="} < set(remedies)
    for remedy in remedies:
        assert len(read(content, map=[remedy]).workload) == 2
    assert "not enforced" in notices(read(content, map=["time_limit=limit:s"]))
    assert "column 'limit'" in refusal(content, map=["time_limit=limit"])


@pytest.mark.parametrize(
    "pairs",
    [[(3700, 3600)] * 20, [(9000, 10)], [(9000, 60)] * 5 + [(30, 60)] * 45],
    ids=["a little over", "one job", "a few far over"],
)
def test_limits_that_some_jobs_outlast_are_read_as_they_are(pairs):
    assert read(limits(*pairs)).summary().warnings == ()


@pytest.mark.parametrize("name", ["lonestar6-2022.csv", "cerit-2013.csv", "hpc2n-2002.csv"])
def test_real_limits_are_the_same_in_minutes(shared, name):
    header, *rows = (shared / "data" / "sites" / name).read_text().splitlines()
    seconds = read("\n".join([header, *rows])).workload.time_limit
    at, cells = header.split(",").index("time_limit"), [row.split(",") for row in rows]
    for row in cells:
        row[at] = row[at] and str(float(row[at]) / 60)
    minutes = read("\n".join([header, *map(",".join, cells)])).workload.time_limit
    assert minutes == pytest.approx(seconds, nan_ok=True)
