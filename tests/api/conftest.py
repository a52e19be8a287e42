import shutil
from contextlib import ExitStack

import pytest

from queuetune.usecases.searching.worker import Worker
from tests.support.server import EXAMPLES, SMALL_STUDY, serve_here


@pytest.fixture(scope="session")
def finished_file(tmp_path_factory):
    """A SQLite file with workload 1 and its finished study 1. Change only copies of it."""
    path = tmp_path_factory.mktemp("finished") / "finished.db"
    with serve_here(path) as api:
        api.start_study(api.upload(EXAMPLES / "jobs.csv", first_jobs=150), **SMALL_STUDY)
        Worker(api.database).run_next()
        api.finish(1)
    return path


@pytest.fixture
def open_api(tmp_path):
    """Opens the app in this process, with these settings. Nothing runs its studies."""
    with ExitStack() as stack:
        yield lambda url=tmp_path / "api.db", **settings: stack.enter_context(
            serve_here(url, **settings)
        )


@pytest.fixture
def finished(finished_file, open_api, tmp_path):
    """The app over a copy of the finished study. Further `open_api()` calls share the copy."""
    shutil.copy(finished_file, tmp_path / "api.db")
    return open_api()
