import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuetune.base.errors import InputError, LimitError
from queuetune.optimizer.front import BaselinePoint, figures_of
from queuetune.optimizer.preferences.answer import UnboundParameterError
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.request import Query
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.optimizer.preferences.table import FigureTable, Row
from queuetune.optimizer.preferences.writing import rounded, spell_value
from tests.support.studies import figures

NAMES = "avg_jct p99_jct p99.9_jct p50_jct avg_prederr p99_prederr avg_fairness min_fairness queues"
ROWS = np.random.default_rng(0).integers(0, 4, (60, len(NAMES.split())))
TABLE = FigureTable().updated(
    {
        number: Row(dict(zip(NAMES.split(), row, strict=True)), True, True)
        for number, row in enumerate(ROWS)
    }
)
BASELINES = {
    "easy": (figures(avg_jct=4000, avg_fairness=0.5), figures(avg_jct=100)),
    "greedy-srpt": (figures(avg_jct=1000, avg_fairness=0.9), figures(avg_jct=300)),
}
EVIDENCE = Evidence(
    has_holdout=True,
    searched=TABLE,
    baselines=tuple(BaselinePoint(name=n, **figures_of(*parts)) for n, parts in BASELINES.items()),
)


def read(query, **fields):
    return resolve(Query.parse({"query": query, **fields}), EVIDENCE)


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("prederr ≤ 5%", "avg_prederr ≤ 5%"),
        ("prederr<=5", "avg_prederr ≤ 5%"),
        ("PredErr =< 5 %", "avg_prederr ≤ 5%"),
        ("prederr\u00a0⩽\t5.0％\n", "avg_prederr ≤ 5%"),  # noqa: RUF001
        ("fairness ≥ 80%", "avg_fairness ≥ 0.8"),
        ("fairness >= .8", "avg_fairness ≥ 0.8"),
        ("fairness > 99.9%", "avg_fairness > 0.999"),
        ("min fairness > 5e-1", "min_fairness > 0.5"),
        ("p0_fairness > 0.5", "min_fairness > 0.5"),
        ("P99 prederr < 50%", "p99_prederr < 50%"),
        ("p99.9_jct < 90", "p99.9_jct < 1min 30s"),
        ("median jct < 90min", "p50_jct < 1h 30min"),
        ("jct < 1.5H", "avg_jct < 1h 30min"),
        ("jct < 3h 12m", "avg_jct < 3h 12min"),
        ("jct < 1d2h3min4.5s", "avg_jct < 1d 2h 3min 4.5s"),
        ("jct < 2 days", "avg_jct < 2d"),
        ("queues == 3", "queues = 3"),
        ("queues ≠ 3", "queues ≠ 3"),
        ("5% >= prederr", "avg_prederr ≤ 5%"),
        ("2 <= queues < 4", "queues ≥ 2 and queues < 4"),
        ("jct <= 1.5x", "avg_jct ≤ 25min (1.5x greedy-srpt)"),
        ("jct <= 0.5× EASY", "avg_jct ≤ 33min 20s (0.5x easy)"),
        ("jct <= 2x greedy-srpt", "avg_jct ≤ 33min 20s (2x greedy-srpt)"),
        (
            "fairness >= 0.5x and queues < 2",
            "avg_fairness ≥ 0.45 (0.5x greedy-srpt) and queues < 2",
        ),
        ("queues<1 or queues<2 AND queues<3", "queues < 1 or (queues < 2 and queues < 3)"),
        ("[queues<1 || queues<2] && queues<3", "(queues < 1 or queues < 2) and queues < 3"),
        ("not queues<1 and queues<2", "queues ≥ 1 and queues < 2"),
        ("¬(queues<1 ∧ !queues=2)", "queues ≥ 1 or queues = 2"),
    ],
)
def test_a_condition_is_echoed_as_it_was_read(text, reading):
    assert read(text).reading == f"{reading} minimize avg_jct"


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("", "minimize avg_jct"),
        ("MAXIMISE min fairness", "maximize min_fairness"),
        ("jct < 4min minimize p99_jct", "avg_jct < 4min minimize p99_jct"),
        ("jct < 4 minimize p99 jct", "avg_jct < 4s minimize p99_jct"),
        ("jct < Easy", "avg_jct < 1h 6min 40s (1x easy) minimize avg_jct"),
        ("jct < 1x minimize queues", "avg_jct < 16min 40s (1x greedy-srpt) minimize queues"),
    ],
)
def test_the_goal(text, reading):
    assert read(text).reading == reading


def test_json_says_the_same_as_text():
    text = "p99 prederr < 50% and (avg_jct <= 4h or not queues > k) minimize p99_jct"
    either = [
        {"metric": "jct", "op": "<=", "value": 14400},
        {"not": {"metric": "queues", "op": ">", "value": "k"}},
    ]
    data = {"and": [{"metric": "p99 prederr", "op": "<", "value": "50%"}, {"or": either}]}
    assert read(data, params={"k": 3}, minimize="p99_jct") == read(text, params={"k": 3})


@pytest.mark.parametrize(
    ("name", "value", "meaning"),
    [("θ", 90, 90), ("Θ", "90", 90), ("ϑ", "4h", 14400), ("θ", "0.5x easy", 2000)],
)
def test_a_parameter_is_read_like_the_text(name, value, meaning):
    (bound,) = read("jct <= θ", params={name: value}).bounds
    assert (bound.value, bound.parameter) == (meaning, "θ")


def test_an_unbound_parameter_is_told_the_range_of_the_front():
    rows = {n: Row(figures(avg_jct=1, avg_fairness=n / 10).metrics, True, True) for n in range(10)}
    evidence = Evidence(has_holdout=False, searched=FigureTable().updated(rows), front=(4, 7))
    with pytest.raises(UnboundParameterError, match=r"θ has no value.*from 0\.4 to 0\.7") as error:
        resolve(Query(query="fairness ≥ θ"), evidence)
    assert error.value.details == {
        "parameters": [
            {"name": "θ", "metric": "avg_fairness", "value": None, "low": 0.4, "high": 0.7}
        ]
    }


def test_a_relative_bound_follows_the_best_baseline_of_each_part():
    preference = read("jct <= 2x and jct <= 2x greedy-srpt and fairness >= 1x")
    assert [bound.value for bound in preference.bounds] == [2000, 2000, 0.9]
    later = preference.against(EVIDENCE.baseline_figures(held_out=True))
    assert [bound.value for bound in later.bounds] == [200, 600, 0.9]


@pytest.mark.parametrize(
    ("text", "params", "notice"),
    [
        ("prederr <= 0.05", {}, "If you meant 5%"),
        ("fairness >= 80", {}, "Did you mean 80%"),
        ("queues < 3", {"k": 1}, "does not use the parameter k"),
    ],
)
def test_a_likely_slip_gets_a_notice(text, params, notice):
    (given_notice,) = read(text, params=params).notices
    assert notice in given_notice


@pytest.mark.parametrize(
    ("query", "fields", "message"),
    [
        ("prederr <=", {}, "at its end: expected a number"),
        ("prederr 5", {}, "character 9.*expected a comparison"),
        ("jct < 4 weeks", {}, "'weeks'.*expected a unit"),
        ("jct < 4h 30", {}, "expected a unit"),
        ("jct < 10²", {}, "Cannot read"),
        ("fairness > 0,8", {}, "without commas"),
        ("(jct < 4h", {}, "bracket is not closed"),
        ("jct < 4h and", {}, "expected a metric"),
        ("__import__('os')", {}, "Cannot read"),
        ("jct < 1; DROP TABLE points", {}, "Cannot read"),
        ("fairnes > 0.8", {}, "Did you mean fairness"),
        ("p98 jct < 1h", {}, "measures of jct are avg, p50, p99, p99.9"),
        ("utilization > 0.5", {}, "It has fairness, jct, prederr, queues"),
        ("jct < 5%", {}, "Give a time"),
        ("prederr < 4h", {}, "Give a percentage"),
        ("jct < 1e999", {}, "too large"),
        ("jct < 1x fifo", {}, "no baseline 'fifo'. It has easy, greedy-srpt"),
        ("queues < 1x", {}, "not measured for the baselines"),
        ("jct < k", {"params": {"k": "nan"}}, "needs a number"),
        ("jct < k", {"params": {"k": "4 h?"}}, "Cannot read '4 h\\?'"),
        ("jct < k", {"params": {"k": True}}, "params"),
        ("minimize jct", {"maximize": "fairness"}, "only one metric"),
        ({"metric": "jct", "op": "~", "value": 1}, {}, "op"),
        ({"and": []}, {}, "at least 1"),
        ([], {}, "give an object"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(query, fields, message):
    with pytest.raises(InputError, match=message):
        read(query, **fields)


def test_limits():
    nested = {"metric": "jct", "op": "<", "value": 1}
    for _ in range(17):
        nested = {"not": nested}
    for query in ("(" * 900 + "jct<1" + ")" * 900, "!" * 1900 + "jct<1", nested):
        with pytest.raises(LimitError, match="16 levels"):
            read(query)
    with pytest.raises(LimitError, match="32 comparisons"):
        read(" and ".join(["jct<1"] * 33))
    with pytest.raises(InputError, match="2000 characters"):
        read(" " * 2001)
    assert read(nested["not"]).reading == read("(" * 16 + "jct<1" + ")" * 16).reading


COMPARISONS = st.builds(
    "{} {} {}".format,
    st.sampled_from(["avg_jct", "avg_prederr", "queues"]),
    st.sampled_from(["<", "<=", "==", "!=", ">=", ">"]),
    st.integers(0, 3),
)
CONDITIONS = st.recursive(
    COMPARISONS,
    lambda inner: (
        st.builds("not {}".format, inner)
        | st.builds("({})".format, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=6,
)


@given(CONDITIONS)
def test_conditions_and_their_echoes_mean_what_they_do_in_python(text):
    expected = [eval(text, dict(zip(NAMES.split(), row, strict=True))) for row in ROWS]
    preference = read(text)
    assert preference.matches(TABLE).tolist() == expected
    assert read(preference.reading).matches(TABLE).tolist() == expected


WORDS = "jct fairness p99 θ easy and or not minimize ( ) <= = 1 -0 .5 1e308 1e-999 % h ſ x , İ"  # noqa: RUF001


@given(st.text(max_size=30) | st.lists(st.sampled_from(WORDS.split()), max_size=8).map(" ".join))
def test_any_text_is_read_or_refused_cleanly(text):
    for query in (text, f"jct < {text}"):
        with contextlib.suppress(InputError):
            assert read(query).matches(TABLE).shape == (len(TABLE),)


@given(st.sampled_from(["avg_jct", "avg_prederr", "avg_fairness"]), st.floats(0, 1e12))
def test_a_rounded_bound_admits_its_value_and_reads_back(metric, value):
    low, high = rounded(metric, value, up=False), rounded(metric, value, up=True)
    assert 0.99 * value <= low <= value <= high <= 1.0101 * value
    assert read(f"{metric} <= {spell_value(metric, high)}").bounds[0].value == high
