import io

import pytest

from queuetune import Site, check_site, read_scheduler, read_site, write_site
from tests.support.server import EXAMPLES

DUMPS = {
    "slurm": (EXAMPLES / "slurm.txt").read_text(),
    "kueue": "kind: ClusterQueue\nmetadata: {name: a}\nspec: {resourceGroups: [{flavors: "
    "[{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]}",
    "volcano": "kind: Queue\nmetadata: {name: a}\nspec: {deserved: {nvidia.com/gpu: 8}}",
}


def file(text):
    return io.BytesIO(text.encode())


@pytest.mark.parametrize("name", ["site.yaml", "site.json"])
@pytest.mark.parametrize("scheduler", DUMPS)
def test_it_survives_the_file(tmp_path, scheduler, name):
    report = read_scheduler(scheduler, [file(DUMPS[scheduler])])
    assert report.not_modelled
    write_site(report, tmp_path / name)
    assert check_site(read_site(tmp_path / name)).not_modelled == report.not_modelled


def test_a_sentence_is_one_printable_line_and_is_not_cut(tmp_path):
    site = Site(gpus=8, not_modelled=["a\n\x1b[2Jb\n", "long " * 300])
    assert site.not_modelled == ("a [2Jb", ("long " * 300).strip())
    write_site(site, tmp_path / "site.yaml")
    assert read_site(tmp_path / "site.yaml") == site


def test_a_dump_with_more_than_a_site_holds_is_still_read():
    flags = ",".join(f"FLAG{n}" for n in range(300))
    dump = DUMPS["slurm"].replace("PriorityFlags           =", f"PriorityFlags = {flags}")
    sentences = read_scheduler("slurm", [file(dump)]).not_modelled
    assert len(sentences) == 100
    assert sentences[-1] == "204 more settings are left out."


def test_a_file_of_release_0_2_gives_those_in_its_comments():
    text = "# 8 GPUs in one pool.\n# Not modelled: No job is evicted.\nversion: 1\ngpus: 8\n"
    assert read_site(file(text)).not_modelled == ("No job is evicted.",)
    assert read_site(file(text + "not_modelled: []")).not_modelled == ()
