"""Our own queues, read back from what an export leaves on a cluster."""

import io
import json

import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.in_force import as_installed
from queuetune.traces.sites.slurm import parse_slurm
from queuetune.traces.sites.slurm_installed import CANNOT_TELL
from queuetune.usecases.sites import read_scheduler
from tests.exporters.samples import BY_TIME, OVERLAY, POINTS, SITES, documents, exported

NODES = "n1|gpu|idle|gpu:8\n"
LUA_ON, LUA_OFF = (f"JobSubmitPlugins = {plugins}\n{NODES}" for plugins in ("lua", "(null)"))
# As release 0.2.0 installed it, without the routing.
OLD_SCRIPT = """\
-- Written by queuetune from configuration 17 of study 3, for 8 GPUs; mode: gang, estimates: limit.
local QUEUES = {
  {name = "wfq-0-small", points = 500, max_size = 1.5e+06, max_gpus = 2},
  {name = "wfq-1-large", points = 101},
}
local TRIAL = false
local PARTITIONS = {}
local SCALE = 2.5
function slurm_job_modify(change, job, partitions, uid)
  return slurm.SUCCESS
end
"""


@pytest.mark.parametrize("scale", ["2.5", "5000 / 2000"])
def test_the_script_of_release_0_2_0_is_read_only_while_lua_is_on(scale):
    assert CANNOT_TELL in parse_slurm(LUA_ON).not_modelled
    site = parse_slurm(LUA_ON + OLD_SCRIPT.replace("2.5", scale))
    queues = [(x.name, x.points, x.max_size, x.max_gpus) for x in site.installed.queues]
    assert queues == [("small", 1250, 1.5e6, 2), ("large", 253, None, None)]
    assert (site.installed.mark, site.installed.since) == ("17", None)
    assert CANNOT_TELL not in site.not_modelled
    assert parse_slurm(LUA_OFF + OLD_SCRIPT).installed is None
    assert CANNOT_TELL not in parse_slurm(LUA_OFF).not_modelled


@pytest.mark.parametrize("prefix", ["wfq", "team-0", "a-1-b"])
def test_todays_script_is_read_too_but_not_a_trials_or_a_pools(prefix):
    def read(**options):
        script = exported("slurm", change, prefix=prefix, **options).files["job_submit.lua"]
        files = [io.BytesIO(text.encode()) for text in (script, LUA_ON)]
        return read_scheduler("slurm", files).site.installed

    change, site = BY_TIME.replace(points=500), SITES["slurm"]
    assert (read(site=site).queues, read(site=site).prefix) == (as_installed(change, site), prefix)
    assert (read(site=site, trial=True), read()) == (None, None)


@pytest.mark.parametrize(
    "last", ["points=x", "points=1e99", "points=1 max_size=5", "name= points=1"]
)
def test_an_edited_answer_is_refused(last):
    said = ("status since=5", "queue name=wfq-0 points=9 max_gpus=1", f"queue name=wfq-1 {last}")
    with pytest.raises(InputError, match="do not edit it"):
        parse_slurm(LUA_ON + "".join(f"sbatch: error: queuetune: {line}\n" for line in said))


def volcano_with(classes):
    queue = {
        "kind": "Queue",
        "metadata": {"name": "vision"},
        "spec": {"capability": {"nvidia.com/gpu": 8}},
    }
    dump = json.dumps({"kind": "List", "items": [queue, *classes]})
    return read_scheduler("volcano", [io.BytesIO(dump.encode())]).site


def test_the_classes_of_release_0_2_0_are_read_from_their_words():
    files = exported("volcano", OVERLAY, site=SITES["volcano"]).files
    classes = documents(files["priority-classes.yaml"])
    for each, value in zip(classes, POINTS, strict=True):
        each["value"] = value
        notes = each["metadata"]["annotations"]
        each["metadata"]["annotations"] = {
            x: notes[x] for x in ("queuetune/source", "queuetune/takes")
        }
        del each["metadata"]["labels"]["queuetune/export"]
    site = volcano_with(classes)
    assert site.installed.queues == tuple(
        queue.replace(value=queue.points) for queue in as_installed(OVERLAY, site)
    )
    assert [queue.points for queue in site.installed.queues] == POINTS
    assert site.volcano.priority_classes == ()

    broken = volcano_with(classes[::2])
    assert broken.installed.queues == ()
    assert any("incomplete or edited" in sentence for sentence in broken.not_modelled)


def test_new_classes_need_the_prefix_of_the_installed_ones():
    files = exported("volcano", OVERLAY, site=SITES["volcano"], prefix="ml").files
    site = volcano_with(documents(files["priority-classes.yaml"]))
    with pytest.raises(InputError, match="--prefix ml"):
        exported("volcano", BY_TIME, site=site)
    trial = exported("volcano", BY_TIME, site=site, prefix="ml", trial=True)
    assert "router.json" not in trial.files
    assert "-PriorityClass 'ml-0-narrow': 2, for jobs up to 10 GPU-minutes" in trial.diff
