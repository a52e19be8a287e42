"""Messages on pages: the dashboard names its controls, and a downloaded page the commands."""

import ast
import re
from html import unescape

import pytest

from queuetune.dashboards import controls
from queuetune.dashboards.prose import prose, with_controls
from queuetune.dashboards.rendering import render
from queuetune.traces import ReadOptions
from tests.support.server import EXAMPLES, serve_here

PAGE = {"X-Requested-With": "dashboard"}


def words(html):
    return unescape(re.sub("<[^>]*>", "", str(html)))


def on_dashboard(text):
    with with_controls(True):
        return words(prose(text))


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "Use --mode gang, or --target volcano.",
            "Use “Jobs are: Gangs of a fixed size”, or “Scheduler: Volcano”.",
        ),
        ("Keep to later jobs with `--since`.", "Keep to later jobs with “Submitted since”."),
        (
            "Give --gpus N or --holdout 0.3 here.",
            "Give “GPUs in the cluster” or “Share of jobs held out: 0.3” here.",
        ),
        ("To export it, run: sacct --user a", "To export it, run: sacct --user a"),
        ("Try `sbatch --gpus 1`.", "Try sbatch --gpus 1."),
        ("No job has the user '`a` --site <b>'.", "No job has the user '`a` --site <b>'."),
    ],
)
def test_our_flags_become_controls_and_all_else_stays(message, shown):
    assert on_dashboard(message) == shown


def test_a_downloaded_page_keeps_the_commands():
    with with_controls(True):
        page = render(
            "parts/refusal.html", stand_alone=True, reason="`queuetune optimize` --gpus 4"
        )
    assert "<code>queuetune optimize</code>" in page
    assert ">--gpus 4</code>" in page


def messages(folder):
    """Each text in the source that is no docstring, with 1 for what is filled in."""
    for path in (EXAMPLES.parent / folder).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                skipped.update(node.values)
                yield "".join(x.value if isinstance(x, ast.Constant) else "1" for x in node.values)
            elif isinstance(node, ast.Constant) and node not in skipped:
                yield str(node.value)


def test_no_message_sends_a_page_to_a_command_that_the_pages_stand_in_for():
    command = re.compile(r"queuetune (optimize|advise|compare|studies|show|resume|site|inspect)\b")
    folders = ("optimizer", "simulator", "storage", "queuetune/usecases")
    naming = [text for folder in folders for text in messages(folder) if command.search(text)]
    assert len(naming) > 10
    assert [text for text in map(on_dashboard, naming) if command.search(text)] == []


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with serve_here(tmp_path_factory.mktemp("prose") / "x.db") as running:
        running.upload(EXAMPLES / "jobs.csv")
        yield running


def test_every_control_that_a_message_may_name_is_on_the_forms(api):
    forms = words("".join(api.client.get(path).text for path in ("/", "/pages/workloads/1")))
    choices = [text for each in controls.CHOICES.values() for text in each.values()]
    assert [text for text in [*controls.LABELS.values(), *choices] if text not in forms] == []
    every = controls.read_with({"read_with": dict.fromkeys(ReadOptions.model_fields, True)})
    assert set(every) <= set(controls.LABELS.values())


def test_an_error_about_the_whole_request_names_no_field(api):
    body = {"workload": 1, "gpus": 8, "site": {"gpus": 4}}
    for headers, member in (({}, "detail"), (PAGE, "html")):
        found = api.client.post("/v1/studies", json=body, headers=headers).json()
        assert found[member].startswith("The site has 4 GPUs, not 8.")
        assert ("html" in found) == bool(headers)
    assert "Leave out “GPUs in the cluster”" in words(found["html"])


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/studies/abc", 404, "There is nothing at this address."),
        ("/workloads/1/backtest?gpus=0", 422, "A value in this address is wrong. gpus: "),
        ("/clusters/none", 404, "Back to the clusters"),
    ],
)
def test_an_error_page_is_in_plain_words(api, path, status, said):
    response = api.client.get(path, headers={"Accept": "text/html"})
    assert (response.status_code, said in words(response.text)) == (status, True)
    assert "Unprocessable" not in response.text
