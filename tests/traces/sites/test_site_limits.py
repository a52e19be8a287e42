import io
import json

import pytest
from ruamel.yaml.comments import CommentedMap

from queuetune import InputError, Site, read_scheduler, read_site, write_site
from queuetune.base.errors import LimitError
from queuetune.base.stopping import Stop, StoppedError, stopping
from queuetune.base.yaml_documents import dump_documents, load_documents
from queuetune.simulator.model.sites.bounds import MAX_ASSOCIATIONS, MAX_TREE_DEPTH
from queuetune.simulator.model.sites.entitlements import Member
from queuetune.traces import read_config
from tests.traces.sites.large_inputs import COSTLY_YAML, HEAD, chain_of_accounts, slurm_dump

pytestmark = pytest.mark.timeout(120)


def file(text):
    return io.BytesIO(text.encode())


def config_map(text):
    return json.dumps({"kind": "ConfigMap", "data": {"volcano-scheduler.conf": text}})


QUEUE = json.dumps({"kind": "Queue", "metadata": {"name": "a"}})
READERS = {
    "site": lambda text: read_site(file(text)),
    "configuration": lambda text: read_config(file(text)),
    "dump": lambda text: read_scheduler("kueue", [file(text)]),
    "file in a dump": lambda text: read_scheduler("volcano", [file(QUEUE), file(config_map(text))]),
    "manifest": load_documents,
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("case", COSTLY_YAML)
def test_costly_yaml_is_refused_by_every_reader(reader, case):
    text, cause = COSTLY_YAML[case]
    with pytest.raises(LimitError, match=rf"past a limit at line \d+: .*{cause}"):
        READERS[reader](text)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: &x [*x]", "inside its own anchor"), ("%TAG !e! tag:e\n---\na: 1", "%TAG is not read")],
)
def test_yaml_that_has_no_bound_is_refused(reader, text, cause):
    with pytest.raises(InputError, match=cause):
        READERS[reader](text)


@pytest.mark.parametrize("reader", READERS)
def test_reading_obeys_a_stop(reader):
    with stopping(Stop()) as stop:
        stop.set()
        with pytest.raises(StoppedError):
            READERS[reader](HEAD)


def test_ordinary_anchors_and_merges_work():
    users = "".join(f"      u{n}: {{<<: *usual, shares: 2}}\n" for n in range(4000))
    site = read_site(
        file(
            f"{HEAD}limits: {{user: &usual {{jobs: 3, gpus: 4}}, users: {{ana: *usual}}}}\n"
            "accounts:\n  lab:\n    users:\n"
            "      bo: {jobs: 1, <<: [{gpus: 2, jobs: 9}, *usual]}\n" + users
        )
    )
    assert site.limits.users["ana"] == site.limits.user
    assert site.accounts["lab"].users["u3999"] == Member(jobs=3, gpus=4, shares=2)
    assert site.accounts["lab"].users["bo"] == Member(jobs=1, gpus=2)


def test_a_manifest_keeps_its_merges_and_compares_none_with_another(monkeypatch):
    text = "a: &x {b: 1}\nc:\n" + "- {<<: *x}\n" * 50
    monkeypatch.setattr(CommentedMap, "__eq__", lambda *_: pytest.fail("This is quadratic."))
    documents = load_documents(text)
    assert documents[0]["c"][49]["b"] == 1
    assert dump_documents(documents) == text


def test_accounts_are_bounded_in_depth():
    deepest = Site(gpus=8, accounts=chain_of_accounts(MAX_TREE_DEPTH))
    assert len(deepest.lineage(f"a{MAX_TREE_DEPTH - 1}")) == MAX_TREE_DEPTH + 1
    accounts = chain_of_accounts(MAX_TREE_DEPTH + 1)
    for ordered in (accounts, dict(reversed(accounts.items()))):
        with pytest.raises(InputError, match="'a100' is more than 100 levels deep"):
            Site.parse({"gpus": 8, "accounts": ordered})


@pytest.mark.parametrize(("scheduler", "kind"), [("kueue", "Cohort"), ("volcano", "Queue")])
@pytest.mark.parametrize(("top", "cause"), [("", "100 levels deep"), ("n149", "its own ancestor")])
def test_trees_in_dumps_are_bounded_too(scheduler, kind, top, cause):
    items = [
        {"kind": kind, "metadata": {"name": f"n{n}"}, "spec": {"parent": f"n{n - 1}" if n else top}}
        for n in range(150)
    ]
    items.append({"kind": "ClusterQueue", "metadata": {"name": "team"}})
    with pytest.raises(InputError, match=f"{kind} 'n\\d+' is .*{cause}"):
        read_scheduler(scheduler, [file(json.dumps(items))])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"limits": {"users": dict.fromkeys(range(MAX_ASSOCIATIONS + 1))}}, "at most 200,000"),
        ({"partitions": dict.fromkeys(range(2001))}, "at most 2,000 `partitions`"),
        ({"nodes": [{"gpus": 1}] * 10_001}, "at most 10000"),
        ({"nodes": [0] * 5000}, "nodes.0"),
        ({"accounts": {"a": {"users": dict.fromkeys(range(5000), 0)}}}, "accounts.a.users.0"),
        (dict.fromkeys(map(str, range(5000))), "5,001 fields"),
        ({"not_modelled": ["x"] * 101}, "at most 100"),
        ({"not_modelled": ["x" * 2001]}, "at most 2000"),
    ],
)
def test_too_much_of_anything_gets_one_short_refusal(fields, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        Site.parse({"gpus": 8} | fields)
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize("name", ["site.yaml", "site.json"])
def test_a_site_of_18000_users_is_read_back(tmp_path, name):
    site = read_scheduler("slurm", [file(slurm_dump(18_000))]).site
    write_site(site, tmp_path / name)
    assert read_site(tmp_path / name) == site


def test_what_could_not_be_read_back_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("queuetune.traces.sites.site_file.MAX_SITE_BYTES", 100)
    with pytest.raises(LimitError, match="would be larger"):
        write_site(Site(gpus=8), tmp_path / "site.yaml")
    assert not list(tmp_path.iterdir())


def test_no_comment_is_too_long_to_read_back(tmp_path):
    partitions = [f"{n:0200}" for n in range(1000)]
    site = Site(nodes=[{"gpus": n + 1, "partitions": partitions} for n in range(6)])
    write_site(site, tmp_path / "site.yaml")
    assert read_site(tmp_path / "site.yaml") == site


def test_half_a_character_in_a_dump_is_refused_with_its_line():
    with pytest.raises(InputError, match="not valid YAML at line 2"):
        READERS["file in a dump"]("a: 1\nb: \ud800")
