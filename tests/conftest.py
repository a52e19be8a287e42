import gc
import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.network import loopback_only

pytest_plugins = ["tests.support.postgres"]

SHARED = Path(__file__).resolve().parents[2] / "shared"
NO_SHARED = "needs the reference data in ../shared"
# These take longest. Started last, one would leave the other cores idle at the end.
FIRST = (
    "tests/test_docs.py",
    "tests/dashboards/test_one_view.py",
    "tests/dashboards/test_study_page.py",
    "tests/usecases/test_advise.py",
    "tests/simulator/test_against_plain.py",
    "tests/api/",
    "tests/dashboards/",
    "tests/scheduler/",
    "tests/usecases/",
)

# OpenBLAS's idle threads spin whenever a process imports NumPy or SciPy, and tests start hundreds.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every process that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # As the command line does, since imports and compiling make many objects and little garbage.
    gc.set_threshold(50_000)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    def rank(item):
        return next((at for at, x in enumerate(FIRST) if item.nodeid.startswith(x)), len(FIRST))

    items.sort(key=rank)


def pytest_runtest_setup(item):
    if item.get_closest_marker("isolated") and not loopback_only():
        pytest.skip("needs a loopback-only network: run pytest under scripts/loopback-only")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    # The reference data is no part of the repository, so a contributor may lack it.
    excused = NO_SHARED in str(report.longrepr)
    if report.skipped and os.environ.get("QUEUETUNE_FORBID_SKIPS") and not excused:
        report.outcome = "failed"
        report.longrepr = f"Skipped, which CI forbids: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the repository."""
    if not SHARED.is_dir():
        pytest.skip(NO_SHARED)
    return SHARED


@pytest.fixture(autouse=True)
def _own_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.setenv("QUEUETUNE_DB", f"sqlite:///{tmp_path / 'queuetune.db'}")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs `queuetune` with the given arguments, in this process."""
    from queuetune.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return run
