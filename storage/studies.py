"""Stores studies, and moves them between states. Only an owner (ownership.py) stores results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from queuetune.base.errors import ConflictError, NotFoundError
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.bounds import reading_stored
from queuetune.storage.database import Database
from queuetune.storage.paging import DEFAULT_PAGE, Page, read_page
from queuetune.storage.presence import clear_away, is_present
from queuetune.storage.records import Study, StudyState, clean_name
from queuetune.storage.schema import now, storable
from queuetune.storage.tables import studies, workloads
from queuetune.storage.workloads import no_such_workload

_LISTING = select(
    *(studies.c[name] for name in Study.model_fields if name != "workload"),
    studies.c.workload_id.label("workload"),
)


def insert_study(
    db: Database,
    *,
    name: str,
    workload_id: int,
    settings: Settings,
    options: SearchOptions,
    has_holdout: bool,
    notices: Sequence[str] = (),
    warm_start: Sequence[Config] = (),
    owner: int | None = None,
) -> Study:
    """A queued study; or, given an owner's token, a running one that no worker can get first."""
    added = insert(studies).values(
        name=clean_name(name),
        workload_id=workload_id,
        settings=settings.model_dump(mode="json"),
        options=options.model_dump(mode="json"),
        notices=list(notices),
        has_holdout=has_holdout,
        state="queued" if owner is None else "running",
        created_at=now(),
        updated_at=now(),
        evaluations=0,
        revision=0,
        owner=owner,
        takeovers=0,
        warm_start=[config.to_dict() for config in warm_start],
    )
    workload = select(workloads.c.id).where(workloads.c.id == storable(workload_id))
    with db.write() as connection:
        if connection.scalar(workload.with_for_update(read=True)) is None:
            raise no_such_workload(workload_id)
        return read_study(connection, connection.execute(added.returning(studies.c.id)).one().id)


def read_study(connection: Connection, study_id: int, *, lock: bool = False) -> Study:
    this = _LISTING.where(studies.c.id == storable(study_id))
    row = connection.execute(this.with_for_update() if lock else this).first()
    if row is None:
        raise NotFoundError(f"There is no study {study_id}. `queuetune studies` lists them.")
    return _record(row)


def get_study(db: Database, study_id: int) -> Study:
    """Its settings, state and progress."""
    with db.read() as connection:
        return read_study(connection, study_id)


def list_studies(db: Database, limit: int = DEFAULT_PAGE, offset: int = 0) -> Page[Study]:
    """Newest first."""
    with db.read() as connection:
        return read_page(connection, _LISTING.order_by(studies.c.id.desc()), _record, limit, offset)


def studies_named(db: Database, workload_id: int, name: str) -> list[Study]:
    """Newest first."""
    named = _LISTING.where(studies.c.workload_id == workload_id, studies.c.name == name)
    with db.read() as connection:
        return list(map(_record, connection.execute(named.order_by(studies.c.id.desc()))))


def count_studies(db: Database) -> dict[StudyState, int]:
    with db.read() as connection:
        counts = select(studies.c.state, func.count()).group_by(studies.c.state)
        return dict.fromkeys(get_args(StudyState), 0) | dict(connection.execute(counts).all())


def cancel_study(db: Database, study_id: int) -> Study:
    """Stop a study and keep its results. Nothing that its owner does from now on is stored."""
    with _from_owner(db, study_id) as (connection, study, _):
        if study.state == "cancelled":
            return study
        if not study.active:
            raise ConflictError(f"Study {study_id} is {study.state}, so there is nothing to stop.")
        return _change(connection, study_id, state="cancelled", owner=None)


def reopen_study(
    db: Database,
    study_id: int,
    new_options: Callable[[Study], SearchOptions],
    owner: int | None = None,
) -> Study:
    """Queue a study that nobody is running, or give it to `owner`, with `new_options(study)`."""
    with _from_owner(db, study_id) as (connection, study, former):
        if former is not None and is_present(db, former):
            raise ConflictError(f"Study {study_id} is running. Wait for it, or cancel it first.")
        return _change(
            connection,
            study_id,
            state="queued" if owner is None else "running",
            options=new_options(study).model_dump(mode="json"),
            owner=owner,
            error=None,
            takeovers=0,
            deaths=None,
        )


def delete_study(db: Database, study_id: int) -> None:
    """Its points and baselines go with it; its workload stays. A running study stops."""
    with _from_owner(db, study_id) as (connection, _, _):
        connection.execute(delete(studies).where(studies.c.id == study_id))


@contextmanager
def _from_owner(db: Database, study_id: int) -> Iterator[tuple[Connection, Study, int | None]]:
    """A transaction that takes a study from its owner, whose token comes last."""
    with db.write() as connection:
        study = read_study(connection, study_id, lock=True)
        owner = connection.scalar(select(studies.c.owner).where(studies.c.id == study_id))
        yield connection, study, owner
    clear_away(db, owner)


def _change(connection: Connection, study_id: int, **values: Any) -> Study:
    this = update(studies).where(studies.c.id == study_id)
    connection.execute(this.values(updated_at=now(), **values))
    return read_study(connection, study_id)


def _record(row: Row[*tuple[Any, ...]]) -> Study:
    fields = row._asdict()
    later = (fields["progress"] or {}).get("notices", ())
    with reading_stored():
        return Study(**fields | {"notices": tuple(dict.fromkeys([*fields["notices"], *later]))})
