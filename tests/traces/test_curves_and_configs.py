import io
import json

import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.config import Config
from queuetune.traces import builtin_speedups, read_config, read_speedups, write_speedups
from tests.traces.helpers import as_file

CURVES = "model,gpus,speedup\nnet,1,1.000\nnet,2,1.500\nnet,3,2.000\n"
CONFIG = {"version": 1, "queues": [{"name": "a", "weight": 0.5, "max_size": 1600}, {"weight": 2}]}
TEXT = json.dumps(CONFIG, indent=2)


@pytest.mark.parametrize(
    "content",
    [
        CURVES,
        CURVES.replace(",", ";").replace(".", ","),
        ("Measured in May\n\n" + CURVES.replace(",", "\t")).encode("utf-16"),
        "Speed-up,GPUs,Model Name\n2x,3,net\n1.5,2,NET\n1,1,net\n",
        "model,gpus,speedup\nnet,3,2\n",
        [{"model": "net", "gpus": 3, "speedup": 2}],
    ],
)
def test_curves_in_any_spelling(content):
    assert dict(read_speedups(as_file(content))) == {"net": (1, 1.5, 2)}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("net,2,1.7", "two speed-ups on 2 GPUs"),
        ("new,1,250", "Line 5.*must be 1 on one GPU"),
        ("net,2.5,2", "Line 5.*whole number"),
        ("net,4,nan", "Line 5.*not from 1e-6"),
        ("net,4,-1", "Line 5.*not from 1e-6"),
        (",4,2", "Line 5.*no model"),
        ("net,4", "Line 5.*number of fields"),
        ("net,1e12,2", "limit"),
        ("net,inf,2", "limit"),
    ],
)
def test_a_bad_curve_is_named(row, cause):
    with pytest.raises(InputError, match=f"Speed-up curves: .*{cause}"):
        read_speedups(as_file(CURVES + row))


def test_the_built_in_curves_rise_less_than_linearly_and_survive_a_file():
    curves = builtin_speedups()
    for curve in curves.values():
        assert list(curve) == sorted(curve)
        assert all(speedup < gpus for gpus, speedup in enumerate(curve[1:], start=2))
    write_speedups(curves, text := io.StringIO())
    assert read_speedups(as_file(text.getvalue())) == curves


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        json.dumps(CONFIG, separators=(",", ":")),
        json.dumps(CONFIG, indent="\t").encode("utf-16"),
        f"```json\n// tuned in May\n{TEXT}\n```\n",
        TEXT.replace("1600", "1.6E3,").replace("0.5", '"0,5"'),
        "Version: 1.0\nQueues:\n- {Name: a, weight: .5, maxSize: 1600}  # short\n- weight: 2\n",
    ],
)
def test_a_configuration_in_any_spelling(content):
    assert read_config(as_file(content)) == Config.parse(CONFIG)


def test_escaped_names_are_read():
    config = {"queues": [{"name": "é🙂", "weight": 1}]}
    assert read_config(as_file(config)).queues[0].name == "é🙂"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:-5], "not valid YAML at line"),
        (TEXT.replace("1600", '"1,600"'), "not a plain number"),
        (TEXT.replace("0.5", "NaN"), "queues.0.weight"),
        (TEXT.replace("0.5", "true"), "cannot be true"),
        (TEXT.replace("max_size", "max_sise"), "max_sise"),
        (TEXT.replace("max_size", "weight"), "duplicate key"),
        (TEXT.replace("max_size", "Weight"), "given twice"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases",
        ),
        ("[" * 10_000, "nested too deeply"),
        ("queues: !!python/name:os.getcwd\n", "queues"),
        ("[1]", "one object"),
    ],
)
def test_a_bad_configuration_is_named(content, cause):
    with pytest.raises(InputError, match=f"Configuration: .*{cause}"):
        read_config(as_file(content))
