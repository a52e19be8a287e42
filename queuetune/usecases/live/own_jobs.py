"""A private cluster as somebody who is no operator sees it: its load, and their own jobs."""

import re
from collections.abc import Iterable, Sequence
from typing import NoReturn, TypeVar

from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.scheduler.answers.status import view_eta
from queuetune.scheduler.job import QuoteRequest, SnapshotRequest
from queuetune.scheduler.views import (
    Accuracy,
    ClusterView,
    Eta,
    Freshness,
    JobView,
    Quote,
    WaitingFor,
    WidthQuote,
)
from queuetune.simulator.wording import describe_shares
from queuetune.storage.live.jobs import Order
from queuetune.storage.paging import DEFAULT_PAGE, Page
from queuetune.usecases.live.clusters import Clusters, JobFilter

_NAMED_JOB = re.compile(r"\b(?:[Jj]ob|[Tt]ask|[Aa]rray) ([^\s,]*[\d/][^\s,]*?)[.,;:]?(?=\s|$)")
_OF_ANOTHER = "It depends on another user's job."
_WITH_ANOTHER = "It ended along with another user's job."
_RECENT_JOBS = 200

Quoted = TypeVar("Quoted", bound=WidthQuote)


class PrivateError(InputError):
    """The answer would tell of other users' jobs."""


def without_names(cluster: ClusterView) -> ClusterView:
    """A site, and a change of one, list users and accounts with their caps."""
    hidden = {
        "site": None,
        "config": cluster.config.replace(site=None),
        "limits": tuple(describe_shares(cluster.config)),
        "switch": None,
    }
    return cluster.model_copy(update=hidden)


def list_for_users(clusters: Clusters, limit: int, offset: int) -> Page[ClusterView]:
    page = clusters.discreetly().list(limit, offset)
    items = tuple(without_names(one) if one.private else one for one in page.items)
    return page.model_copy(update={"items": items})


class OwnJobs:
    """Stands in for `Clusters` on the routes that users may call.

    It is no subclass, so that a new way to read a cluster is closed until it is written here.
    Another user's job and a job that does not exist get the same answer.
    """

    def __init__(self, clusters: Clusters, user: str | None) -> None:
        """With no `user`, as for a token that many share, no job is anybody's own."""
        self._clusters, self.user = clusters.discreetly(), user

    def get(self, name: str) -> ClusterView:
        return without_names(self._clusters.get(name))

    def accuracy(self, name: str) -> Accuracy:
        accuracy = self._clusters.accuracy(name)
        own = self._own(name, (job.id for job in accuracy.jobs))
        return accuracy.replace(jobs=tuple(job for job in accuracy.jobs if job.id in own))

    def jobs(
        self,
        name: str,
        state: JobFilter | None = None,
        limit: int = DEFAULT_PAGE,
        offset: int = 0,
        order: Order = "newest",
    ) -> Page[JobView]:
        page = self._clusters.jobs(name, state, limit, offset, order, user=self._user(name))
        return page.model_copy(update={"items": self._screened(name, page.items)})

    def job(self, name: str, job_id: int) -> JobView:
        self._require_own(name, [job_id])
        return self._screened(name, [self._clusters.job(name, job_id)])[0]

    def keys(self, name: str, ids: Iterable[int]) -> dict[int, str | None]:
        return self._clusters.keys(name, self._own(name, ids))

    def search(
        self, name: str, job: str | None, user: str | None, limit: int
    ) -> tuple[float, Page[JobView], Freshness | None]:
        now, page, freshness = self._clusters.search(name, job, self._user(name, user), limit)
        return now, page.model_copy(update={"items": self._screened(name, page.items)}), freshness

    def eta(
        self, name: str, job: str | None = None, user: str | None = None, limit: int = DEFAULT_PAGE
    ) -> Eta:
        now, found, freshness = self.search(name, job, user, limit)
        if job is not None and not found.total:
            # Why a job is left out cannot be told, since it is not known whose that job is.
            hint = freshness and (
                freshness.notice or "Only jobs with GPUs are predicted, from the next poll on."
            )
            raise NotFoundError(f"{self._absent(name, job)} {hint or ''}".rstrip())
        jobs = tuple(map(view_eta, found.items))
        width = self._clusters.p90_width(name)
        return Eta(now=now, freshness=freshness, total=found.total, jobs=jobs, p90_width=width)

    def quote(self, name: str, request: QuoteRequest) -> Quote:
        """Times for another user or account would tell what those run and have run."""
        if self.user or request.user or request.account:
            request = request.replace(user=self._user(name, request.user or None))
        if request.account and not self._may_charge(name, request.account):
            raise PrivateError(
                f"Cluster {name} is private, and {self.user} is not known to use the account "
                f"{request.account}. Leave it out."
            )
        if request.dependencies:
            self._require_own(name, request.dependencies)
        try:
            quote = self._screened_quote(name, self._clusters.quote(name, request))
        except ConflictError as error:
            text = self._own_part(name, str(error), {})
            raise ConflictError(text or f"This job could never run. {_OF_ANOTHER}") from None
        others = tuple(self._screened_quote(name, one) for one in quote.alternatives)
        return quote.model_copy(update={"alternatives": others})

    def history(self, name: str) -> NoReturn:
        raise _for_operators(name, "its history")

    def allocations(self, name: str) -> NoReturn:
        raise _for_operators(name, "its allocations")

    def predict_snapshot(self, name: str, request: SnapshotRequest) -> NoReturn:
        raise _for_operators(name, "predictions for a snapshot")

    def _user(self, name: str, claimed: str | None = None) -> str:
        if self.user is None:
            raise PrivateError(
                f"Cluster {name} is private, and this token names none of its users. "
                "Ask its operators for a token of your own."
            )
        if claimed not in (None, self.user):
            raise PrivateError(f"Cluster {name} is private. This token is for {self.user} alone.")
        return self.user

    def _own(self, name: str, ids: Iterable[int]) -> set[int]:
        return self._clusters.owned_by(name, self.user, ids) if self.user else set()

    def _require_own(self, name: str, ids: Sequence[int]) -> None:
        self._user(name)
        if others := set(ids) - self._own(name, ids):
            raise NotFoundError(self._absent(name, min(others)))

    def _absent(self, name: str, job: object) -> str:
        return f"Cluster {name} has no job {job} of user {self.user}."

    def _may_charge(self, name: str, account: str) -> bool:
        site = self._clusters.get(name).site
        listed = site.accounts.get(account) if site else None
        if listed and self.user in listed.users:
            return True
        # Team queues list no members, and a fitted site has no accounts.
        if not (listed or (site and account in site.limits.accounts)):
            return True
        recent = self._clusters.jobs(name, limit=_RECENT_JOBS, user=self.user).items
        return any(job.spec.account == account for job in recent)

    def _screened(self, name: str, jobs: Sequence[JobView]) -> tuple[JobView, ...]:
        """The user's jobs, without what they say of others."""
        tied = (
            (*job.open_dependencies, *(job.waiting_for.jobs if job.waiting_for else ()))
            for job in jobs
        )
        own = self._own(name, {id_ for ids in tied for id_ in ids})
        # The tasks of an array name one another, and there may be a thousand.
        known = {job.spec.key: True for job in jobs if job.spec.key and job.spec.array}

        def screened(job: JobView) -> JobView:
            reason = job.reason and (self._own_part(name, job.reason, known) or _WITH_ANOTHER)
            changes = {
                "reason": reason,
                "waiting_for": self._why(name, job.waiting_for, own, known),
                "open_dependencies": tuple(id_ for id_ in job.open_dependencies if id_ in own),
            }
            return job.model_copy(update=changes)

        return tuple(map(screened, jobs))

    def _screened_quote(self, name: str, quote: Quoted) -> Quoted:
        own = self._own(name, quote.waiting_for.jobs if quote.waiting_for else ())
        return quote.model_copy(update={"waiting_for": self._why(name, quote.waiting_for, own, {})})

    def _why(
        self, name: str, why: WaitingFor | None, own: set[int], known: dict[str, bool]
    ) -> WaitingFor | None:
        if why is None:
            return None
        jobs = tuple(id_ for id_ in why.jobs if id_ in own)
        hidden = why.reason == "dependencies" and jobs != why.jobs
        hidden = hidden or self._names_another(name, why.message, known)
        return why.replace(jobs=jobs, message=_OF_ANOTHER if hidden else why.message)

    def _own_part(self, name: str, failure: str, known: dict[str, bool]) -> str | None:
        """The cause of a failure is passed down from a job that may be anybody's."""
        text = failure.partition(" Cause: ")[0]
        return None if self._names_another(name, text, known) else text

    def _names_another(self, name: str, text: str, known: dict[str, bool]) -> bool:
        """A reason may name a job that is several steps away. `known` saves asking twice."""
        named = _NAMED_JOB.findall(text)
        for job in set(named) - known.keys():
            known[job] = bool(self.user) and self._clusters.has_job(name, job, self.user)
        return not all(known[job] for job in named)


def _for_operators(name: str, what: str) -> PrivateError:
    return PrivateError(
        f"Cluster {name} is private, so only a token with the submit scope gets {what}."
    )
