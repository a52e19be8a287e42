import socket
import time

import pytest

from queuetune.storage.database import Database
from queuetune.traces.queues.queue_state import QueueState
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest
from tests.integrations.parts import MARKUP, ME, OTHER
from tests.support.server import TOKEN_ENV, serve


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The clusters `main` and `private` mirror the same queue, and have kept one promise each."""
    url = f"sqlite:///{tmp_path_factory.mktemp('server') / 'served.db'}"
    began = now = time.time() - 1000
    job = {"gpus": 4, "time_limit": 7200, "user": ME, "submitted": began}
    first = job | {"id": 1}
    later = [
        first | {"state": "finished", "started": began, "ended": began + 900},
        job | {"id": 2, "state": "running", "started": began + 1000, "user": OTHER},
        job | {"id": 3, "name": MARKUP, "scheduler_start": began + 9000},
        job | {"id": 4, "state": "held", "reason": f"Held {MARKUP}"},
    ]
    with Database(url) as db:
        clusters = Clusters(db, lambda: now)
        for name in ("main", "private"):
            clusters.set_up(name, ClusterRequest(gpus=4, private=name == "private"))
        for jobs, now in (([first], began), (later, began + 1000)):  # noqa: B007
            for name in ("main", "private"):
                queue = {"jobs": jobs, "scheduler": "slurm", "interval": 3600}
                clusters.take_queue(name, QueueState.parse(queue))
    with serve(url, "--no-run-studies", env=TOKEN_ENV) as running:
        yield running


@pytest.fixture
def silent_server():
    """The address of one that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def stopped_server():
    """The address of one that refuses them."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
