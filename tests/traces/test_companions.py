"""A study's other files, given in place of its history."""

import gzip
import json

import pytest

from queuetune.base.errors import InputError
from queuetune.traces import read_site
from queuetune.traces.formats.companions import CompanionError, site_kind
from queuetune.traces.sites.site_file import site_json
from tests.support.server import EXAMPLES
from tests.traces.helpers import as_file, read

SITE = "# Ours\nversion: 1\nnodes:\n- {count: 4, gpus: 8}\n"


def listing(*kinds):
    items = [{"apiVersion": "v1", "kind": x, "metadata": {"name": "a"}, "spec": {}} for x in kinds]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=1)


FILES = [
    ((EXAMPLES / "slurm.txt").read_text(), "slurm"),
    ("# slurm.conf\nClusterName=heron\nNodeName=g[1-4] Gres=gpu:4\n", "slurm"),
    ("NODELIST|PARTITION|STATE|GRES\ng1|gpu|idle|gpu:4\n", "slurm"),
    ("Name|Priority|GraceTime|Preempt\nnormal|0|00:00:00|\n", "slurm"),
    (listing("Node", "ClusterQueue"), "kueue"),
    ("apiVersion: kueue.x-k8s.io/v1beta1\nkind: ClusterQueue\nmetadata:\n  name: a\n", "kueue"),
    (listing("Queue", "Node") + listing("ConfigMap"), "volcano"),
    (listing("Node"), "kubernetes"),
    (SITE, "site"),
    (site_json(read_site(as_file(SITE))), "site"),
    ((EXAMPLES / "config.json").read_text(), "config"),
    ((EXAMPLES / "speedups.csv").read_text(), "speedups"),
]
SAVED = {
    "plain": str.encode,
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzipped": lambda text: gzip.compress(text.encode("utf-8-sig")),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("text", "holds"), FILES, ids=[holds for _, holds in FILES])
def test_each_is_told_for_what_it_is(text, holds, saved):
    with pytest.raises(CompanionError, match="not a job history") as refused:
        read(SAVED[saved](text))
    assert refused.value.details == {"holds": holds}


@pytest.mark.parametrize(
    "text",
    [
        listing("ClusterQueue", "Workload"),
        json.dumps({"version": 1, "gpus": 8, "jobs": [{"submit": 0, "gpus": "x", "duration": 9}]}),
        "submit_time,model,gpus,speedup,took\n0,a,1,1,60\n",
        "JobId=1 JobName=a\n   Partition=gpu NodeList=g1\n",
    ],
)
def test_a_history_that_fails_keeps_its_own_reason(text):
    with pytest.raises(InputError) as refused:
        read(text)
    assert not isinstance(refused.value, CompanionError)


def test_several_files_are_for_the_reader_that_one_of_them_names():
    assert site_kind(map(as_file, [listing("Node"), listing("Queue")])) == "volcano"
    with pytest.raises(InputError, match="neither a site file nor a dump"):
        site_kind([EXAMPLES / "jobs.csv"])
