"""What each release stored is brought into today's form, on both kinds of database."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import MetaData, create_engine, select

from queuetune.scheduler.job import QuoteRequest
from queuetune.scheduler.predictions import learning
from queuetune.storage import migrate
from queuetune.storage.database import Database
from queuetune.storage.live.store import ClusterStore
from queuetune.usecases.live.clusters import Clusters
from tests.compatibility.record import NOW

RELEASES = Path(__file__).parents[1] / "compatibility"


@pytest.fixture
def upgraded(database_url, tmp_path):
    """Opens a database with a release's schema and rows. `edit` may first change a row."""

    def open_(version, edit=lambda table, row: row):
        file = shutil.copy(RELEASES / version / "queuetune.db", tmp_path / "released.db")
        source, target = create_engine(f"sqlite:///{file}"), create_engine(database_url)
        old, new = MetaData(), MetaData()
        with source.connect() as reading, target.begin() as writing:
            old.reflect(reading)
            migrate.upgrade(writing, reading.scalar(select(old.tables[migrate.VERSION_TABLE])))
            new.reflect(writing)
            for table in old.sorted_tables:
                rows = [edit(table.name, row._asdict()) for row in reading.execute(select(table))]
                if rows and table.name != migrate.VERSION_TABLE:
                    writing.execute(new.tables[table.name].insert(), rows)
        source.dispose()
        target.dispose()
        return Database(database_url)

    return open_


@pytest.mark.parametrize(("version", "start"), [("0.1.0", None), ("0.2.0", NOW - 100)])
def test_jobs_keep_their_predictions_and_promises(upgraded, version, start):
    with upgraded(version) as db:
        clusters = Clusters(db, lambda: NOW)
        job = clusters.job("lab", 2)
        assert (job.predicted_finish, job.promised_finish) == (NOW + 3500, NOW + 3500)
        assert (job.promised_p90_finish, job.promised_start) == (NOW + 7100, start)
        assert clusters.accuracy("lab").expected_prederr == pytest.approx(5.4379216)


def test_models_predict_as_they_did_and_are_due_to_be_fitted(upgraded):
    expected = json.loads((RELEASES / "0.2.0/expected.json").read_text())["watched"]
    with upgraded("0.2.0") as db:
        store = ClusterStore(db, lambda: NOW)
        with store.reading("watched") as (cluster, _):
            running, waiting = map(cluster.foresee().of, (81, 82))
            assert NOW + waiting.p90_remaining == expected["p90_finish"]
            # That release had it start while the other job still held every GPU.
            assert (waiting.wait, waiting.basis) == (running.remaining, "learned")
            np.testing.assert_equal(cluster.learned.stretches, [1, 1])
        assert learning.is_due(*store.ended_since_fit("watched"))
        clusters = Clusters(db, lambda: NOW)
        clusters.learn("watched")
        assert not learning.is_due(*store.ended_since_fit("watched"))
        assert clusters.quote("watched", QuoteRequest(gpus=1)).p90_basis == "learned"


@pytest.mark.parametrize(("old", "new"), [("cluster", "learned"), ("limit", "default")])
def test_the_last_polls_times_get_todays_bases(upgraded, old, new):
    def edit(table, row):
        if table == "cluster_documents" and row["kind"] == "board":
            board = zlib.decompress(row["body"]).replace(b"learned", old.encode())
            return row | {"body": zlib.compress(board)}
        return row

    with upgraded("0.2.0", edit) as db:
        (job,) = Clusters(db, lambda: NOW).eta("watched", "2").jobs
        assert (job.p90_basis, job.p90_finish) == (new, NOW + 7500)
