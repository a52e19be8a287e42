"""Runs the manual. Blocks fenced `sh` and `python` run in order, beside a copy of examples/."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from typer.main import get_command

from queuetune.cli import build_app
from scripts import commands_and_routes

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RECORD_CALLS = """\
queuetune() {
    local call=$(mktemp call-XXXXXX)
    printf '%s\\n' "$@" > $call.words
    command queuetune "$@" | tee $call.out
}
"""
OUTPUT_FLAG = re.compile(r"--(\w+-)?out|--csv")
NO_VALUE = re.compile(r"\b(nan|NaN|inf)\b")
SAYS = {
    "inspect": r"Jobs +[1-9]",
    "simulate": r"(?m)^ *jct +\d",
    "compare": r"(?m)^ *(easy|fifo|today)\b.* \d",
    "optimize": r"(?s)best balance.*Next:",
    "resume": r"(?s)best balance.*Next:",
    "query": r"The best is point \d+",
}
MOST_WORDS = 18_000


def name_of(page):
    return page.name


def run(interpreter, script, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    ran = subprocess.run(
        [*interpreter, "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr[-2000:]
    assert not re.search(r"Traceback|\w+Warning:", ran.stderr), ran.stderr[-2000:]
    return ran.stdout


def check_tutorial(text, printed):
    """It applies only the change that is advised, and quotes what is really printed."""
    printed = " ".join(printed.split())
    advised = re.search(r"Change to point (\d+)", printed)
    assert advised, "The tutorial applies a change, so its advice must be to change."
    assert set(re.findall(r"(?:export|follow-up|--installed) (\d+)", text)) == {advised[1]}
    for quoted in re.findall(r"^```text\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        assert " ".join(quoted.split()) in printed


def check_call(words, output, folder):
    """One command of an example gave what its reader is led to expect."""
    called = " ".join(words)
    written = [folder / name for flag, name in pairwise(words) if OUTPUT_FLAG.fullmatch(flag)]
    for path in written:
        files = list(path.iterdir()) if path.is_dir() else [path]
        assert min(file.stat().st_size for file in files) > 0, called
    assert output.strip() or written, called
    assert not NO_VALUE.search(output), f"{called}\n{output}"
    if "--json" in words:
        document = json.loads(output)
        assert words[0] != "query" or document["best"], called
    elif words[0] in SAYS:
        assert re.search(SAYS[words[0]], output), f"{called}\n{output}"


@pytest.mark.parametrize("page", [x for x in PAGES if RUNNABLE.search(x.read_text())], ids=name_of)
def test_the_examples_run_and_give_results(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = RUNNABLE.findall(page.read_text())
    shell, python = (
        "".join(code for fence, code in blocks if fence == language)
        for language in ("sh", "python")
    )
    run(["bash", "-eo", "pipefail"], RECORD_CALLS + shell, tmp_path)
    calls = list(tmp_path.glob("call-*.words"))
    assert bool(calls) == ("queuetune " in shell)
    for call in calls:
        check_call(call.read_text().splitlines(), call.with_suffix(".out").read_text(), tmp_path)
    if page.name == "tutorial.md":
        outputs = (call.with_suffix(".out").read_text() for call in calls)
        check_tutorial(page.read_text(), " ".join(outputs))
    # The Python blocks of a page are one program, which runs after its shell blocks.
    printed = run([sys.executable], python, tmp_path)
    assert len(printed.splitlines()) >= python.count("print(")
    assert not re.search(r"\bnan\b|^None$", printed, re.MULTILINE), printed


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_that_are_shown_but_not_run_exist_with_their_options(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"(?:^|`|\| |\$\()queuetune ([a-z][^`|#\n]*)", text, re.MULTILINE):
        words, command = line.partition(" -- ")[0].split(), get_command(build_app())
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        flags = set(re.findall(r"(?<!\S)--[a-z-]+", " ".join(words)))
        known = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
        assert flags <= {"--help", *known}, line


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_list_of_commands_and_routes_is_up_to_date():
    assert commands_and_routes.PAGE.read_text() == commands_and_routes.page(), "Run: make docs"


def test_the_manual_stays_short():
    words = {page.name: len(page.read_text().split()) for page in PAGES}
    assert sum(words.values()) <= MOST_WORDS, words
