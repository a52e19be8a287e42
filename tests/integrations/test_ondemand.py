"""The widget in Ruby's ERB, which unlike Rails escapes nothing itself, and the hook for tokens."""

import html
import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integrations.parts import INTEGRATIONS, MARKUP, ME, PATIENT
from tests.support.daemons import missing_programs
from tests.support.server import TOKENS

pytestmark = pytest.mark.skipif(bool(missing_programs("ruby")), reason="needs Ruby")

RENDER = 'print ERB.new(File.read(ARGV[0], encoding: "UTF-8")).result'


@pytest.fixture
def render(server, tmp_path):
    def with_settings(**settings):
        settings = {"server": server.url, "cluster": "main", "token": TOKENS["read"]} | settings
        env = {f"QUEUETUNE_{name.upper()}": value for name, value in settings.items()}
        env = PATIENT | {"PATH": os.environ["PATH"], "QUEUETUNE_ETC": str(tmp_path)} | env
        command = ["ruby", "-rerb", "-e", RENDER, INTEGRATIONS / "_queuetune.html.erb"]
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout.decode()

    return with_settings


def rows(page):
    cells = (re.findall(r"(?s)<td.*?>(.*?)</td>", row) for row in page.split("<tr>")[2:])
    return [[html.unescape(" ".join(re.sub("<.*?>", "", x).split())) for x in row] for row in cells]


def test_the_widget_lists_the_users_jobs_as_text(render):
    page = render()
    waiting, held = rows(page)
    assert waiting[0].startswith(f"3 {MARKUP} It ")
    assert re.fullmatch(r"in [12]h( \d+m)? 90%: in \d.*", waiting[2])
    assert re.fullmatch(r"in [34]h( \d+m)? 90%: in \d.*", waiting[3])
    assert held == [f"4 Held {MARKUP}", "4", "–", "–"]
    assert re.search(r"typically \d+\.\d times", page)
    assert "<img" not in page
    assert TOKENS["read"] not in page


def test_on_a_private_cluster_it_uses_the_token_that_the_hook_issued(server, render, tmp_path):
    def issue(user, scope):
        settings = {"SERVER": server.url, "CLUSTER": "private", "TOKEN": TOKENS[scope]}
        settings["COMMAND"] = Path(sys.executable).with_name("queuetune")
        lines = (f"QUEUETUNE_{name}={value}\n" for name, value in settings.items())
        (tmp_path / "issuer.env").write_text("".join(lines))
        env = os.environ | PATIENT | {"QUEUETUNE_ETC": str(tmp_path)}
        return subprocess.run([INTEGRATIONS / "issue-token", "--user", user], env=env).returncode

    assert "token of your own" in render(cluster="private")
    assert (issue(ME, "read"), issue("../x", "submit")) == (2, 2)
    assert not list((tmp_path / "tokens").iterdir())
    assert issue(ME, "submit") == 0
    assert stat.S_IMODE((tmp_path / "tokens" / ME).stat().st_mode) == 0o400
    assert [row[0][0] for row in rows(render(cluster="private"))] == ["3", "4"]
    # A fresh token is left alone, so a login does not wait for the server.
    assert issue(ME, "read") == 0


def test_trouble_is_one_sentence_and_never_an_error(render, silent_server, stopped_server):
    for settings in (
        {"server": stopped_server},
        {"server": silent_server, "patience": "0.2"},
        {"token": "two\nlines of a secret"},
    ):
        assert "cannot be had just now" in render(**settings)
    assert "does not know that token" in render(token="wrong")
    assert "Set QUEUETUNE_SERVER" in render(server="")
