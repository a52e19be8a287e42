import json
import textwrap

import pytest

from queuetune.base.errors import InputError, LimitError
from queuetune.exporters.volcano.check import check_volcano
from tests.exporters.samples import STOCK_CONF, THREE_QUEUES, exported, reference_cases


def with_plugin(name, *lines):
    """The stock configuration, with more lines under one plugin."""
    entry = f"  - name: {name}\n"
    return STOCK_CONF.replace(entry, entry + "".join(f"    {line}\n" for line in lines))


def with_actions(actions):
    return STOCK_CONF.replace("enqueue, allocate, backfill", actions)


def with_settings(action, arguments):
    return f"{STOCK_CONF}configurations:\n- name: {action}\n  arguments: {arguments}\n"


def reclaiming(*tiers):
    plugins = ", ".join(
        "{plugins: [" + ", ".join(f"{{name: {name}}}" for name in tier.split()) + "]}"
        for tier in tiers
    )
    return f'actions: "enqueue, allocate, reclaim"\ntiers: [{plugins}]\n'


def with_arguments(name, arguments):
    """The stock configuration, with one more plugin."""
    return f"{STOCK_CONF}  - name: {name}\n    arguments: {{{arguments}}}\n"


def sharing(first, second):
    return with_arguments("deviceshare", f"deviceshare.{first}, deviceshare.{second}")


HIERARCHICAL = with_plugin("drf", "enableHierarchy: true")
MISTAKES = [
    (with_plugin("drf", "enabledHierarchy: true"), "unknown-switch", "enableHierarchy"),
    (with_plugin("drf", "EnabledClusterOrder: true"), "unknown-switch", "enabledClusterOrder"),
    (with_plugin("gang", "enableOverused: false"), "unknown-switch", "enabledOverused"),
    (with_plugin("gang", "enabledJobOrder: false"), "unknown-switch", "enableJobOrder"),
    (with_plugin("drf", "arguments: {drf.namespaceWeight: 1}"), "unknown-argument", None),
    (with_plugin("nodeorder", "arguments: {nodeorder.weight: 1}"), "unknown-argument", None),
    (with_plugin("binpack", "arguments: {weight: 1}"), "unknown-argument", "binpack.weight"),
    (with_plugin("binpack", "argument: {binpack.cpu: 1}"), "unknown-switch", "arguments"),
    (with_settings("allocate", "{allocate.timeout: 5s}"), "unknown-argument", None),
    (with_settings("allocate", "{allocate.maxRetries: 3}"), "unknown-argument", None),
    (with_settings("alocate", "{}"), "unknown-action", "allocate"),
    (STOCK_CONF + "metrics: {type: prometheus, path: /metrics}\n", "unknown-key", None),
    (STOCK_CONF + "metrics: {address: ':8080'}\n", "metrics-source", None),
    (STOCK_CONF + "configuration: []\n", "unknown-key", "configurations"),
    (with_plugin("conformance", "enableReclaimable: false"), "harmful-switch", None),
    (with_plugin("conformance", "enableReclaimable: no"), "harmful-switch", None),
    (with_plugin("gang", "enableJobOrder: 'false'"), "shape", None),
    (STOCK_CONF.replace("proportion", "proportional"), "unknown-plugin", "proportion"),
    (STOCK_CONF.replace("gang", "gnag"), "unknown-plugin", "gang"),
    (STOCK_CONF.replace("drf", "DRF"), "unknown-plugin", "drf"),
    (HIERARCHICAL, "conflict", None),
    (HIERARCHICAL.replace("  - name: predicates", "- plugins:"), "conflict", None),
    (STOCK_CONF + "  - name: capacity\n", "conflict", None),
    (with_actions("enqueue, allocate, gangReclaim"), "unknown-action", "gangreclaim"),
    (with_actions("enqueue, allocate,"), "unknown-action", None),
    (with_actions("enqueue, allocate, preempt, gangreclaim"), "conflict", None),
    (with_actions("allocate, enqueue"), "action-order", None),
    (with_actions("enqueue, preempt, allocate"), "action-order", None),
    (with_actions("enqueue, backfill"), "action-order", None),
    (reclaiming("gang", "proportion"), "tier-order", None),
    (reclaiming("gang capacity", "conformance"), "tier-order", None),
    (reclaiming("gang proportion conformance"), "tier-order", None),
    (sharing("GPUSharingEnable: true", "GPUNumberEnable: 'True'"), "fatal", None),
    (sharing("VGPUEnable: yes", "GPUNumberEnable: true"), "fatal", None),
    (sharing("VGPUEnable: true", "SchedulePolicy: pack"), "argument-value", None),
    (sharing("VGPUEnable: true", "GPUNumberEnable: 1"), "argument-value", None),
    (with_plugin("binpack", "arguments: {binpack.weight: '10'}"), "argument-value", None),
    (with_plugin("binpack", "arguments: {binpack.weight: 1.5}"), "argument-value", None),
    (with_plugin("binpack", "arguments: {binpack.cpu: -1}"), "argument-value", None),
    (with_plugin("binpack", "arguments: {binpack.resources: [a/b]}"), "argument-value", None),
    (with_plugin("binpack", "arguments: {binpack.resources.a/b: 2}"), "unused-argument", None),
    (with_plugin("overcommit", "arguments: {overcommit-factor: '1.5'}"), "argument-value", None),
    (with_plugin("predicates", "arguments: {volumebinding.weight: '1'}"), "fatal", None),
    (with_arguments("sla", "sla-waiting-time: 2d"), "argument-value", None),
    (with_arguments("tdm", "tdm.evict.period: 60"), "fatal", None),
    (with_arguments("rescheduling", "interval: 5"), "fatal", None),
    (with_arguments("usage", "thresholds: {cpu: 120}"), "argument-value", None),
    (with_arguments("usage", "thresholds: {cpus: 80}"), "unknown-argument", "cpu"),
    (with_arguments("resource-strategy-fit", "resources: {cpu: {weight: x}}"), "fatal", None),
    (with_arguments("resource-strategy-fit", "sra: {enable: 'true'}"), "fatal", None),
    (with_settings("gangreclaim", "{maxDomains: 0}"), "argument-value", None),
    (
        with_settings("init-params", "{presetVirtual: 'true'}"),
        "unknown-argument",
        "presetVirtualDevice",
    ),
    (with_settings("allocate", "{}") + "- name: allocate\n", "repeated", None),
    (STOCK_CONF + "metrics: {type: influx}\n", "argument-value", None),
    ("actions: [enqueue, allocate]\n", "shape", None),
    ("actions: allocate\ntiers: [gang]\n", "shape", None),
    ("actions: allocate\nactions: allocate\n", "syntax", None),
    ("actions: 'allocate\n", "syntax", None),
    ("[" * 5000, "syntax", None),
    ("", "shape", None),
]


@pytest.mark.parametrize(("text", "rule", "spelling"), MISTAKES, ids=[row[1] for row in MISTAKES])
def test_each_mistake_is_one_finding(text, rule, spelling):
    (finding,) = check_volcano(text).findings
    assert (finding.rule, finding.spelling) == (rule, spelling)
    assert (spelling or "") in finding.message


@pytest.mark.parametrize(
    "text",
    [
        STOCK_CONF,
        with_actions("enqueue, backfill, allocate, preempt"),
        with_plugin("binpack", "arguments: {binpack.resources: a/b, binpack.resources.a/b: 2}"),
        with_plugin("nodeorder", "arguments: {mostrequested.weight: 2}", "enabledVictim: on"),
        with_settings("allocate", "{predicateErrorCacheEnable: false}"),
        HIERARCHICAL.replace("proportion", "capacity\n    enableHierarchy: true"),
        STOCK_CONF + "metrics: {type: prometheus, address: 'http://prometheus', interval: 30s}\n",
        sharing("VGPUEnable: true", "GPUSharingEnable: 'false'"),
        with_plugin("overcommit", "arguments: {overcommit-factor: 2}"),
        with_arguments("tdm", "tdm.revocable-zone.rz1: 10:00-21:00, tdm.evict.period: 1m"),
        with_arguments("resource-strategy-fit", "resources: {cpu: {type: MostAllocated}}"),
        reclaiming("conformance gang proportion", "predicates"),
    ],
)
def test_sound_configurations_pass(text):
    result = check_volcano(text)
    assert (result.findings, result.notices) == ((), ())


@pytest.mark.parametrize("change", [{}, {"reclaim": True}, {"mode": "elastic"}])
@pytest.mark.parametrize("own", [None, STOCK_CONF])
def test_our_exports_pass(change, own):
    files = exported("volcano", THREE_QUEUES.replace(**change), volcano_conf=own).files
    for name in ("volcano-scheduler.conf", "scheduler-configmap.yaml"):
        result = check_volcano(files[name])
        assert (result.findings, result.notices) == ((), ())


def test_a_custom_plugin_is_only_a_notice():
    result = check_volcano(reclaiming("priority capacity-card"))
    assert not result.findings
    assert {notice.rule for notice in result.notices} == {"custom-plugin", "no-shares", "no-gangs"}


def test_lines_are_those_of_the_file_even_inside_a_config_map():
    text = exported("volcano").files["scheduler-configmap.yaml"].replace("binpack", "binpak")
    (finding,) = check_volcano(text).findings
    assert "binpak" in text.splitlines()[finding.line - 1]


def test_helm_values_are_checked_by_their_own_lines():
    text = "volcano:\n  custom:\n    scheduler_config_override: |\n"
    text += textwrap.indent(STOCK_CONF.replace("binpack", "binpak"), " " * 6)
    (finding,) = check_volcano(text).findings
    assert "binpak" in text.splitlines()[finding.line - 1]
    with pytest.raises(InputError, match="chart's own"):
        check_volcano("custom: {scheduler_replicas: 2}")


def test_the_reference_cases(cli, shared):
    for case, arguments in reference_cases(shared, "check-volcano"):
        outcome = cli(*arguments)
        found = len(json.loads(outcome.out)["findings"])
        assert {"exit": outcome.code, "findings": found} == case["right"], case["fault"]


def test_huge_input_is_refused():
    tier = "&t {plugins: [&p {name: gang}" + ", *p" * 99 + "]}"
    for text in ("#" * 50_001, f"actions: allocate\ntiers: [{tier}{', *t' * 99}]"):
        with pytest.raises(LimitError):
            check_volcano(text)


def test_the_command_exits_with_1_only_on_findings(cli, tmp_path):
    file = tmp_path / "volcano-scheduler.conf"
    file.write_text(STOCK_CONF + "  - name: our-own\n")
    assert cli("check-volcano", file, "--json").json["notices"][0]["line"] == 16
    file.write_text(with_plugin("drf", "enabledHierarchy: true"))
    outcome = cli("check-volcano", file)
    assert outcome.code == 1
    assert f"{file}:11: error: 'enabledHierarchy'" in outcome.out
    assert cli("check-volcano", tmp_path / "absent").code == 2
