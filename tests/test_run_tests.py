"""The script behind `make test` hides no failure, and leaves nothing running."""

import signal
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import wait_until

RUN = """
import asyncio, sys
from tests.support.run_tests import Part, Runner
parts = [Part(name, ["sh", "-c", script], after) for name, script, after in {parts!r}]
sys.exit(asyncio.run(Runner().run(parts)))
"""


def start(*parts):
    command = [sys.executable, "-c", RUN.format(parts=parts)]
    root = Path(__file__).parents[1]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_parts_that_pass_run_in_their_order():
    runner = start(("second", "echo two", ("first", "absent")), ("first", "echo one", ()))
    log = runner.communicate()[0]
    assert runner.returncode == 0
    assert log.index("first    | one") < log.index("second   | two")


def test_one_failure_fails_the_whole_and_stops_only_what_waits_for_it():
    runner = start(("bad", "echo why >&2; exit 3", ()), ("next", "true", ("bad",)), ("ok", ":", ()))
    log = runner.communicate()[0]
    assert runner.returncode == 1
    assert "bad      | why" in log
    results = [line.partition("| ")[2] for line in log.splitlines()[-3:]]
    assert results == ["FAILED with 3", "NOT RUN, since bad did not pass", "passed"]


def test_the_end_of_the_log_names_the_failed_tests():
    runner = start(("bad", "echo 'FAILED tests/x.py::test_y - why'; seq 100; exit 1", ()))
    ending = [line.partition("| ")[2] for line in runner.communicate()[0].splitlines()[-2:]]
    assert ending == ["FAILED tests/x.py::test_y - why", "FAILED with 1"]


def test_ctrl_c_lets_a_part_tidy_up_and_then_ends_what_it_left():
    # A shell's background job ignores SIGINT.
    script = "trap 'echo tidied; exit 2' INT; tail -f /dev/null & echo $!; wait"
    runner = start(("long", script, ()), ("next", "echo began", ("long",)))
    left = int(runner.stdout.readline().split()[-1])
    assert is_running(left)
    runner.send_signal(signal.SIGINT)
    log = runner.communicate()[0]
    assert runner.returncode == 130
    assert "tidied" in log
    assert "began" not in log
    wait_until(lambda: not is_running(left))
