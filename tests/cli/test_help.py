"""--help leads with few words, starts fast, and an old flag leads to its new name."""

import re
import subprocess
import sys

import pytest
from typer.main import get_command

from queuetune.cli import build_app
from tests.support.server import EXAMPLES

COMMANDS = {
    f"{name} {word}".strip(): command
    for name, entry in get_command(build_app()).commands.items()
    for word, command in getattr(entry, "commands", {"": entry}).items()
}
MOST_LEADING_OPTIONS = 10


def sections(text):
    return dict(re.findall(r"(?m)^(\S.*):\n((?: .*\n)+)", text))


def flags(section):
    return re.findall(r"(?m)^  (--[\w-]+)", section)


@pytest.fixture(autouse=True)
def _narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def test_every_command_has_one_line_under_a_heading(cli):
    headed = sections(cli("--help").out)
    del headed["Options"]
    lines = "".join(headed.values()).splitlines()
    assert sorted(line[2:].partition("  ")[0] for line in lines) == sorted(COMMANDS)
    assert max(len(section.splitlines()) for section in headed.values()) <= 5


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_leads_with_few_options_and_hides_none(cli, name):
    out = cli(*name.split(), "--help").out
    options = [one.opts[0] for one in COMMANDS[name].params if one.param_type_name == "option"]
    assert sorted(flags(out)) == sorted([*options, "--help"])
    assert len(flags(sections(out)["Options"])) <= MOST_LEADING_OPTIONS


@pytest.mark.parametrize("arguments", ["--help", "--version", "optimize --help"])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "queuetune", *arguments.split()]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "sqlalchemy", "rich", "queuetune.base.value"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("watch slurm --cluster main --history 7d", "--history-span"),
        ("watch kueue --cluster main --history 7d", "--history-span"),
        ("export 1 --to kueue --flavor a100", "--flavour"),
    ],
)
def test_an_old_flag_is_refused_and_leads_to_the_new_one(cli, old, new):
    outcome = cli(*old.split())
    assert (outcome.code, new in outcome.err) == (2, True), outcome.err


def test_the_flavour_reaches_the_export(cli):
    command = ("export", EXAMPLES / "config.json", "--gpus", 8, "--to", "kueue", "--json")
    assert "name: a100" in cli(*command, "--flavour", "a100").json["files"]["queues.yaml"]


@pytest.mark.parametrize(
    ("name", "flag", "words"),
    [("site fit", "--until", "Fit to jobs"), ("export", "--partition", "are routed")],
)
def test_a_commands_own_flag_is_not_described_as_the_historys_filter(name, flag, words):
    (option,) = [one for one in COMMANDS[name].params if flag in one.opts]
    assert words in option.help
