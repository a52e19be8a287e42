"""A running study has one owner, and only that owner's writes are accepted."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select, update

from queuetune.base.errors import ConflictError
from queuetune.base.exits import describe_exit
from queuetune.optimizer.findings import FoundPoint, SearchStep
from queuetune.simulator.model.config import Config
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.presence import clear_away, is_present
from queuetune.storage.records import StudyState
from queuetune.storage.schema import now
from queuetune.storage.tables import studies

# A study that kills every worker must not be handed round for ever.
MAX_TAKEOVERS = 5
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT")


class OwnershipLostError(ConflictError):
    """The study was cancelled, deleted or taken over. The refused write changed nothing."""


@dataclass(frozen=True)
class Checkpoint:
    """All that a search needs to go on."""

    points: list[FoundPoint]
    state: dict[str, Any] | None
    warm_start: list[Config]


@dataclass(frozen=True)
class Ownership:
    """The right to write one study's results, for as long as its row names `token`."""

    db: Database
    study_id: int
    token: int

    def checkpoint(self) -> Checkpoint:
        saved = select(studies.c.checkpoint, studies.c.warm_start)
        with self.db.read() as connection:
            row = connection.execute(saved.where(*self._still_ours())).first()
            if row is None:
                raise self._lost()
            found = points.read_found(connection, self.study_id)
        return Checkpoint(found, row.checkpoint, [Config.parse(each) for each in row.warm_start])

    def commit(self, step: SearchStep) -> None:
        """Store a step as a whole."""
        with self.db.write() as connection:
            revision = self._fenced_update(
                connection,
                revision=studies.c.revision + 1,
                evaluations=step.progress.evaluations,
                progress=step.progress.model_dump(mode="json"),
                checkpoint=step.state,
                takeovers=0,
                deaths=None,
            )
            points.write_baselines(connection, self.study_id, step.baselines)
            points.write_found(connection, self.study_id, step.points, revision)
            points.mark_front(connection, self.study_id, step.front)

    def release(self, state: StudyState, error: str | None = None) -> None:
        with self.db.write() as connection:
            self._fenced_update(connection, state=state, error=error, owner=None)

    def _fenced_update(self, connection: Connection, **values: Any) -> int:
        """The update holds the row until the commit, so no takeover can slip in between."""
        ours = update(studies).where(*self._still_ours()).values(updated_at=now(), **values)
        revision: int | None = connection.scalar(ours.returning(studies.c.revision))
        if revision is None:
            raise self._lost()
        return revision

    def _still_ours(self) -> tuple[Any, ...]:
        return studies.c.id == self.study_id, studies.c.owner == self.token

    def _lost(self) -> OwnershipLostError:
        return OwnershipLostError(
            f"Study {self.study_id} was cancelled, deleted or taken over by another process. "
            "`queuetune studies` shows its state."
        )


def unowned_studies(db: Database) -> dict[int, int | None]:
    """Queued studies and those whose owner died, oldest first, each with that owner."""
    active = select(studies.c.id, studies.c.owner).where(studies.c.state.in_(("queued", "running")))
    with db.read() as connection:
        rows = connection.execute(active.order_by(studies.c.id)).all()
    return {id_: owner for id_, owner in rows if owner is None or not is_present(db, owner)}


def claim_next(db: Database, token: int) -> Ownership | None:
    """Take the oldest study that needs an owner. Of several claimants, one gets it."""
    for study_id, former in unowned_studies(db).items():
        unchanged = update(studies).where(
            studies.c.id == study_id,
            studies.c.state == ("queued" if former is None else "running"),
            studies.c.owner.is_not_distinct_from(former),
        )
        claim = unchanged.values(
            state="running",
            owner=token,
            takeovers=studies.c.takeovers + int(former is not None),
            updated_at=now(),
        )
        with db.write() as connection:
            claimed = connection.execute(claim.returning(studies.c.takeovers, studies.c.deaths))
            takeovers, deaths = claimed.first() or (None, None)
        clear_away(db, former)
        if takeovers is None:
            continue
        ownership = Ownership(db, study_id, token)
        if takeovers < MAX_TAKEOVERS:
            return ownership
        ownership.release("failed", _explain_deaths(takeovers, deaths or []))
    return None


def record_death(db: Database, token: int, status: int) -> None:
    """Keep the exit status of a dead owner with its study, unless that has been taken over."""
    its_study = select(studies.c.id, studies.c.deaths).where(studies.c.owner == token)
    with db.write() as connection:
        for id_, deaths in connection.execute(its_study.with_for_update()).all():
            this = update(studies).where(studies.c.id == id_)
            connection.execute(this.values(deaths=[*(deaths or ()), status]))


def _explain_deaths(count: int, statuses: list[int]) -> str:
    """A signal is all that we know. It does not say who sent it, or why."""
    died = f"{count} processes in a row died in the same step"
    if not statuses:
        return f"{died}. How is not known: see the logs of what ran them. Resume it to try again."
    ends = Counter(map(describe_exit, statuses))
    parts = [f"{times} with {end}" for end, times in ends.most_common()]
    if unseen := count - len(statuses):
        parts.append(f"{unseen} with no record of how")
    sentences = [f"{died}: {', '.join(parts)}."]
    if any(end.startswith(_CRASHES) for end in ends):
        sentences.append("Please report the crash, with the worker's log of where it was.")
    if any(end.startswith("SIGKILL") for end in ends):
        sentences.append("SIGKILL comes from a person or the system, whose log may say why.")
    if any(status >= 0 for status in statuses):
        sentences.append("The worker's log may have the error.")
    return " ".join([*sentences, "What it found is kept. Resume it to try again."])
