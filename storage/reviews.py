"""Remembers which studies were reviews, and what each advised. The rest follows from its study."""

from typing import NamedTuple

from sqlalchemy import insert, select, update

from queuetune.optimizer.advice.advice import Advice, Recommendation
from queuetune.storage.database import Database
from queuetune.storage.studies import read_study
from queuetune.storage.tables import reviews

_MOST_RECALLED = 100


class PastReview(NamedTuple):
    study: int
    recommendation: Recommendation
    point: int | None


def add_review(db: Database, study_id: int) -> None:
    with db.write() as connection:
        read_study(connection, study_id, lock=True)
        connection.execute(insert(reviews).values(study_id=study_id))


def note_advice(db: Database, advice: Advice) -> None:
    """Of a study that was not started as a review, nothing is kept."""
    said = {"recommendation": advice.recommendation, "point_id": advice.point and advice.point.id}
    with db.write() as connection:
        connection.execute(update(reviews).where(reviews.c.study_id == advice.study).values(said))


def past_reviews(db: Database, before: int | None = None) -> list[PastReview]:
    """Those that gave their advice, the latest first. `before` is a study's id."""
    done = select(reviews).where(reviews.c.recommendation.is_not(None))
    if before is not None:
        done = done.where(reviews.c.study_id < before)
    with db.read() as connection:
        rows = connection.execute(done.order_by(reviews.c.study_id.desc()).limit(_MOST_RECALLED))
        return [PastReview(*row) for row in rows]
