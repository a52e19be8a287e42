"""The methods of `Clusters` that the command line uses, asked of a server."""

import copy
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

import queuetune
from queuetune.base.errors import InputError, NotFoundError, UnavailableError
from queuetune.base.own_token import (
    CHALLENGE_HEADER,
    PROOF_HEADER,
    is_loopback,
    proof,
    read_own_token,
)
from queuetune.base.user_tokens import Holder
from queuetune.scheduler.cluster_spec import check_name
from queuetune.scheduler.job import JobRequest, QuoteRequest
from queuetune.scheduler.views import Accuracy, ClusterView, Eta, JobView, Logs, Quote, Receipt
from queuetune.simulator.model.job_requests import MAX_LABEL
from queuetune.storage.paging import Page
from queuetune.traces.queues.queue_state import JobBatch, QueueProblem, QueueState

if TYPE_CHECKING:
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
        self._token = token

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

    def retune(self, name: str, options: "queuetune.SearchOptions") -> "queuetune.Study":
        return self._read(queuetune.Study, self._send("POST", name, "studies", body=options))

    def token_for(self, name: str, user: str) -> str:
        """Made here, from this client's own token. The server is only asked whether it takes it."""
        if not 0 < len(user) <= MAX_LABEL or not user.isprintable():
            raise InputError(f"Give a user's name of 1 to {MAX_LABEL} printable characters.")
        sent = self._send("GET", name).request.headers.get("Authorization", "")
        theirs = copy.copy(self)
        theirs._token = Holder(name, user).token(sent.removeprefix("Bearer "))
        try:
            theirs.get(name)
        except InputError:
            raise InputError(
                "A token with the read scope cannot make another. "
                "Set QUEUETUNE_TOKEN to one with the submit or admin scope."
            ) from None
        return theirs._token

    def _send(
        self, method: str, *path: str | int, body: BaseModel | None = None, **query: Any
    ) -> httpx2.Response:
        if path:
            check_name(str(path[0]))
        try:
            with self._connect() as client:
                response = client.request(
                    method,
                    "/".join([self._url, "v1/clusters", *map(str, path)]),
                    json=body and body.model_dump(mode="json", exclude_unset=True),
                    params={name: value for name, value in query.items() if value is not None},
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

    @contextmanager
    def _connect(self) -> Iterator[httpx2.Client]:
        """With the token that was given, or else the user's own if this server is theirs."""
        is_local = is_loopback(httpx2.URL(self._url).host)
        own = read_own_token() if is_local and not self._token else None
        # No proxy may see the user's own token. The environment still names trusted certificates.
        trust = httpx2.create_ssl_context()
        with httpx2.Client(timeout=_TIMEOUT, verify=trust, trust_env=own is None) as client:
            if token := own if own and self._knows(client, own) else self._token:
                client.headers["Authorization"] = f"Bearer {token}"
            yield client

    def _knows(self, client: httpx2.Client, token: str) -> bool:
        """Asked for each request, since another user may take the port once it is free."""
        challenge = secrets.token_hex(16)
        headers = {CHALLENGE_HEADER: challenge}
        with client.stream("HEAD", f"{self._url}/login", headers=headers) as response:
            try:
                host, port = response.extensions["network_stream"].get_extra_info("server_addr")[:2]
            except OSError:
                return False
            # Reading to the end keeps this connection for the request that follows.
            response.read()
        return bool(response.headers.get(PROOF_HEADER) == proof(token, challenge, host, port))

    def _read(self, kind: type[Answer], response: httpx2.Response) -> Answer:
        try:
            return kind.model_validate_json(response.content)
        except ValidationError:
            raise InputError(
                f"Cannot read the answer of {self._url}. Use the same version of queuetune as it."
            ) from None
