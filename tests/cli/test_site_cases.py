"""Small sites and histories, each of a kind that real clusters have, with their right results."""

import csv
import json
import shlex
from functools import reduce
from pathlib import Path

import pytest


def at(document, path):
    return reduce(
        lambda x, step: x[int(step) if step.isdigit() else step], path.split("."), document
    )


def test_each_case_gives_its_right_result(cli, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "data" / "site-cases")
    with Path("expected.json").open() as file:
        cases = json.load(file)
    assert len(cases) >= 13
    for case in cases:
        for command in (*case.get("before", ()), case["command"]):
            result = cli(*(word.replace("{tmp}", str(tmp_path)) for word in shlex.split(command)))
            assert result.code == 0, (case["name"], result.err)
        for path, right in case["right"].items():
            if path != "exit":
                low, high = right if isinstance(right, list) else (right, right)
                assert low <= at(result.json, path) <= high, (case["name"], path)
        if "starts" in case:
            with (tmp_path / "o.csv").open() as file:
                rows = list(csv.DictReader(file))
            starts = [float(row["start"]) - float(rows[0]["submit"]) for row in rows]
            assert starts == pytest.approx(case["starts"], abs=1), case["name"]
