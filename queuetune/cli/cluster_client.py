"""The methods of `Clusters` that the command line uses, asked of a server."""

import os
from typing import TYPE_CHECKING, Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from queuetune.base.errors import InputError, NotFoundError, UnavailableError
from queuetune.scheduler.cluster_spec import check_name
from queuetune.scheduler.job import JobRequest, QuoteRequest
from queuetune.scheduler.views import Accuracy, ClusterView, Eta, JobView, Logs, Quote, Receipt
from queuetune.storage.paging import Page
from queuetune.traces.queues.queue_state import JobBatch, QueueProblem, QueueState

if TYPE_CHECKING:
    from queuetune.optimizer.options import SearchOptions
    from queuetune.storage.records import Study
    from queuetune.usecases.live.setup import ClusterRequest

_TIMEOUT = httpx2.Timeout(300, connect=10)

Answer = TypeVar("Answer", bound=BaseModel)


class ClusterClient:
    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"{url!r} is not a server's URL. Start it with http:// or https://.")
        self._url = url.rstrip("/")
        # Not an option, because other users can read a process's arguments.
        token = os.environ.get("QUEUETUNE_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("QUEUETUNE_TOKEN holds characters that no token has. Set it again.")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def set_up(self, name: str, request: "ClusterRequest") -> ClusterView:
        return self._read(ClusterView, self._send("PUT", name, body=request))

    def get(self, name: str) -> ClusterView:
        return self._read(ClusterView, self._send("GET", name))

    def list(self, limit: int, offset: int) -> Page[ClusterView]:
        return self._read(Page[ClusterView], self._send("GET", limit=limit, offset=offset))

    def delete(self, name: str) -> None:
        self._send("DELETE", name)

    def quote(self, name: str, request: QuoteRequest) -> Quote:
        return self._read(Quote, self._send("POST", name, "quotes", body=request))

    def submit(self, name: str, request: JobRequest) -> tuple[JobView, bool]:
        response = self._send("POST", name, "jobs", body=request)
        return self._read(JobView, response), response.status_code == 201

    def jobs(self, name: str, state: str | None, limit: int, offset: int) -> Page[JobView]:
        response = self._send("GET", name, "jobs", state=state, limit=limit, offset=offset)
        return self._read(Page[JobView], response)

    def job(self, name: str, job_id: int) -> JobView:
        return self._read(JobView, self._send("GET", name, "jobs", job_id))

    def cancel(self, name: str, job_id: int) -> JobView:
        return self._read(JobView, self._send("POST", name, "jobs", job_id, "cancel"))

    def logs(self, name: str, job_id: int) -> Logs:
        return self._read(Logs, self._send("GET", name, "jobs", job_id, "logs"))

    def eta(self, name: str, job: str | None, user: str | None, limit: int) -> Eta:
        return self._read(Eta, self._send("GET", name, "eta", job=job, user=user, limit=limit))

    def take_queue(self, name: str, queue: QueueState) -> Receipt:
        return self._read(Receipt, self._send("PUT", name, "queue", body=queue))

    def note_problem(self, name: str, problem: QueueProblem) -> None:
        self._send("PUT", name, "queue", "problem", body=problem)

    def add_history(self, name: str, batch: JobBatch) -> Receipt:
        return self._read(Receipt, self._send("POST", name, "history", body=batch))

    def learn(self, name: str) -> None:
        """A server fits its clusters' models unasked."""

    def history(self, name: str) -> str:
        return self._send("GET", name, "history").text

    def accuracy(self, name: str) -> Accuracy:
        return self._read(Accuracy, self._send("GET", name, "accuracy"))

    def retune(self, name: str, options: "SearchOptions") -> "Study":
        from queuetune.storage.records import Study

        return self._read(Study, self._send("POST", name, "studies", body=options))

    def _send(
        self, method: str, *path: str | int, body: BaseModel | None = None, **query: Any
    ) -> httpx2.Response:
        if path:
            check_name(str(path[0]))
        try:
            response = httpx2.request(
                method,
                "/".join([self._url, "v1/clusters", *map(str, path)]),
                json=body and body.model_dump(mode="json", exclude_unset=True),
                params={name: value for name, value in query.items() if value is not None},
                headers=self._headers,
                timeout=_TIMEOUT,
            )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise (InputError if isinstance(error, httpx2.InvalidURL) else UnavailableError)(
                f"Cannot reach {self._url}: {error}. Check --server or QUEUETUNE_SERVER."
            ) from None
        if response.is_success:
            return response
        try:
            detail = response.json()["detail"]
        except (ValueError, KeyError, TypeError):
            detail = f"{self._url} answered {response.status_code}. Is it a queuetune server?"
        hint = " This command reads it from QUEUETUNE_TOKEN." if response.status_code == 401 else ""
        if response.is_server_error:
            raise UnavailableError(detail)
        raise (NotFoundError if response.status_code == 404 else InputError)(f"{detail}{hint}")

    def _read(self, kind: type[Answer], response: httpx2.Response) -> Answer:
        try:
            return kind.model_validate_json(response.content)
        except ValidationError:
            raise InputError(
                f"Cannot read the answer of {self._url}. Use the same version of queuetune as it."
            ) from None
