import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuetune.base.errors import InputError
from queuetune.exporters.volcano.check import check_volcano
from queuetune.exporters.volcano.conf import Conf
from queuetune.exporters.volcano.merge import merge_conf
from tests.exporters.samples import STOCK_CONF, THREE_QUEUES, documents, exported

ELASTIC = THREE_QUEUES.replace(mode="elastic")
CONFIGS = [THREE_QUEUES, THREE_QUEUES.replace(reclaim=True), ELASTIC]
SITE = """\
# Changed on Tuesdays only.
actions: enqueue, allocate, backfill   # the default
tiers:
  - plugins:
      - name: priority
      # Keeps jobs whole.
      - name: gang
        enableJobOrder: true  # since March
      - name: conformance

  - plugins:
      - name: drf
      # Team shares.
      - name: proportion  # see the wiki
      # Pack tightly.
      - name: binpack
        arguments:
          binpack.weight: 10
      - name: our-own
metrics:
  type: prometheus
"""


def merge(text, config):
    return merge_conf(text, config, "heading")[0].removeprefix("# heading\n")


def test_a_merge_changes_only_what_it_must():
    assert (
        merge(SITE, THREE_QUEUES.replace(reclaim=True))
        == """\
# Changed on Tuesdays only.
actions: "enqueue, allocate, reclaim, backfill"   # the default
tiers:
  - plugins:
      - name: priority
      # Keeps jobs whole.
      - name: gang
        enableReclaimable: false
        enableJobOrder: false  # since March
      - name: conformance
      # Team shares.
      - name: capacity  # see the wiki
        enableJobEnqueued: false

  - plugins:
      - name: drf
        enableJobOrder: false
      # Pack tightly.
      - name: binpack
        arguments:
          binpack.weight: 10
      - name: our-own
metrics:
  type: prometheus
"""
    )


@st.composite
def site_confs(draw):
    names = ["priority", "gang", "conformance", "drf", "overcommit", "pdb", "cdp", "our-own"]
    names.append(draw(st.sampled_from(["proportion", "capacity"])))
    chosen = draw(st.lists(st.sampled_from(names), min_size=1, unique=True))
    actions = draw(st.permutations(["enqueue", "allocate", "backfill", "reclaim"]))
    indent = " " * draw(st.sampled_from([0, 2]))
    lines = [f"actions: {', '.join(actions[: draw(st.integers(1, 4))])} # actions", "tiers:"]
    for place, name in enumerate(chosen):
        if place == 0 or draw(st.booleans()):
            lines.append(f"{indent}- plugins: # tier {place}")
        layouts = [
            [f"# above {name}", f"- name: {name} # beside {name}"],
            ["- enableBestNode: false", f"  name: '{name}'", f"  # under {name}"],
            [f"- {{name: {name}, enableBestNode: false}}"],
            ["- name:", f"    {name}"],
        ]
        lines += [f"{indent * 2}  {line}" for line in draw(st.sampled_from(layouts))]
    return "\n".join(lines) + "\n"


@settings(max_examples=40)
@given(site_confs(), st.sampled_from(CONFIGS))
def test_any_merge_is_sound_keeps_the_sites_settings_and_is_final(text, config):
    merged = merge(text, config)
    assert not check_volcano(merged).findings
    assert sorted(re.findall("#.*", merged)) == sorted(re.findall("#.*", text))
    after = Conf(merged)
    shares = "proportion" if config.mode == "elastic" else "capacity"
    assert after.plugin(shares)
    assert after.plugin("gang")
    for plugin in Conf(text).plugins:
        kept = after.plugin(plugin.name) or after.plugin(shares)
        assert kept.enabled("enableBestNode") == plugin.enabled("enableBestNode")
    assert merge(merged, config) == merged


def test_the_export_shows_the_diff_and_warns_of_what_changes_for_others():
    own = STOCK_CONF.replace("backfill", "preempt") + "    enabledJobOrder: true\n"
    export = exported("volcano", volcano_conf=own)
    assert "-  - name: proportion\n+  - name: capacity\n" in export.diff
    assert export.files["volcano-scheduler.diff"] == export.diff
    warnings = "\n".join(export.warnings)
    for expected in ("capacity replaces your proportion", "Your preempt", "Write enableJobOrder"):
        assert expected in warnings
    conf = export.files["volcano-scheduler.conf"]
    line = int(re.search(r"Line (\d+)", warnings)[1])
    assert "enabledJobOrder" in conf.splitlines()[line - 1]
    assert exported("volcano", volcano_conf=conf).diff == ""


def test_a_config_map_keeps_its_name():
    own = exported("volcano").files["scheduler-configmap.yaml"].replace("volcano-s", "helm-s", 2)
    export = exported("volcano", volcano_conf=own)
    (config_map,) = documents(export.files["scheduler-configmap.yaml"])
    assert config_map["metadata"] == {
        "name": "helm-scheduler-configmap",
        "namespace": "helm-system",
    }


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (STOCK_CONF + "  - name: capacity\n", "Remove one"),
        (STOCK_CONF.replace("backfill", "bakfill"), "Write backfill"),
        ("actions: allocate\n", "lists no plugin"),
        ("actions: allocate\ntiers: [{plugins: [&a {name: gang}]}]\n", "anchors"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_file_that_cannot_be_merged_is_refused(text, remedy):
    with pytest.raises(InputError, match=remedy):
        exported("volcano", volcano_conf=text)
