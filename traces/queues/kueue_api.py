"""Lists and watches Kueue's objects on the Kubernetes API. It only reads."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from queuetune.base.errors import InputError, missing_extra
from queuetune.traces.queues.queue_state import SchedulerDownError

try:
    import urllib3
    import yaml
    from kubernetes import client, config, watch
    from kubernetes.config.kube_config import KubeConfigMerger
except ImportError:
    raise missing_extra("The Kubernetes client", "kueue") from None

GROUP = "kueue.x-k8s.io"
_PAGE = 500
_TRIES = 4
_LONGEST_PAUSE = 300.0
_EXPIRED = (
    "Kubernetes refuses the watcher's credentials (401): they have expired, or were revoked. "
    "Renew them, and it carries on."
)

_log = logging.getLogger(__name__)
_Answer = TypeVar("_Answer")


class OutOfStepError(SchedulerDownError):
    """The API server no longer knows the version that a watch or a list started from."""


class KueueApi:
    def __init__(self, connect: Callable[[], Any], timeout: float) -> None:
        self._connect, self._timeout = connect, timeout
        self._client, self._version = connect(), ""
        self._quiet_until = 0.0

    def pages(self, plural: str) -> Iterator[dict[str, Any]]:
        token = ""

        def page() -> dict[str, Any]:
            try:
                return dict(
                    client.CustomObjectsApi(self._client).list_cluster_custom_object(
                        *(GROUP, self._served_version(), plural),
                        limit=_PAGE,
                        _continue=token or None,
                        _request_timeout=self._timeout,
                    )
                )
            except client.ApiException as error:
                # Older versions of Kueue have no Cohort objects.
                if error.status == HTTPStatus.NOT_FOUND and plural == "cohorts":
                    return {"items": [], "metadata": {}}
                raise

        while True:
            yield (found := self._ask(f"list {plural}", page))
            if not (token := found["metadata"].get("continue")):
                return

    def items(self, plural: str) -> list[dict[str, Any]]:
        return [item for page in self.pages(plural) for item in page["items"]]

    def watch(
        self, version: str, seconds: float, seen: Callable[[str, dict[str, Any]], None]
    ) -> None:
        """Tell of each change to a Workload after that version, for about so long."""
        until = time.monotonic() + seconds

        def follow() -> None:
            nonlocal version
            left = max(round(until - time.monotonic()), 1)
            for event in watch.Watch().stream(
                client.CustomObjectsApi(self._client).list_cluster_custom_object,
                *(GROUP, self._served_version(), "workloads"),
                resource_version=version,
                allow_watch_bookmarks=True,
                timeout_seconds=left,
                _request_timeout=(self._timeout, left + self._timeout),
            ):
                if event:
                    seen(event["type"], event["raw_object"])
                    version = event["raw_object"]["metadata"]["resourceVersion"]

        self._ask("watch workloads", follow)

    def _served_version(self) -> str:
        if not self._version:
            groups = client.ApisApi(self._client).get_api_versions(_request_timeout=self._timeout)
            ours = [x.preferred_version.version for x in groups.groups if x.name == GROUP]
            if not ours:
                raise InputError(
                    f"This Kubernetes has no {GROUP} API. Install Kueue, or give --context."
                )
            self._version = str(ours[0])
        return self._version

    def _ask(self, what: str, request: Callable[[], _Answer]) -> _Answer:
        """The same request is made again where that may help, so that no list starts over."""
        tries = 0
        while True:
            self._keep_quiet(what)
            tries += 1
            try:
                return request()
            except client.ApiException as error:
                if error.status == HTTPStatus.UNAUTHORIZED:
                    self._connect_again()
                    again = tries == 1
                else:
                    again = self._heed(error) and tries < _TRIES
                if not again:
                    raise self._refusal(what, error) from None
            except (urllib3.exceptions.HTTPError, OSError) as error:
                cause = getattr(error, "reason", None) or error
                # A certificate that was rotated shows as a failed handshake.
                self._connect_again()
                if tries > 1 or not isinstance(cause, urllib3.exceptions.ProtocolError):
                    raise SchedulerDownError(
                        f"The Kubernetes API did not answer ({type(cause).__name__})."
                    ) from None

    def _connect_again(self) -> None:
        try:
            self._client = self._connect()
        except InputError as error:
            # The files may be half written.
            _log.warning("%s", error)

    def _heed(self, error: Any) -> bool:
        """Whether the server has asked for a pause."""
        asked = str((error.headers or {}).get("Retry-After", ""))
        pause = float(error.status == HTTPStatus.TOO_MANY_REQUESTS)
        with suppress(urllib3.exceptions.InvalidHeader):
            pause = urllib3.Retry().parse_retry_after(asked)
        self._quiet_until = time.monotonic() + min(pause, _LONGEST_PAUSE)
        return bool(pause)

    def _keep_quiet(self, what: str) -> None:
        if (left := self._quiet_until - time.monotonic()) <= 0:
            return
        if left > self._timeout:
            raise SchedulerDownError(f"Kubernetes is busy, and asks to wait {left:.0f} s more.")
        _log.info("Kubernetes is busy. Waiting %.0f s to %s.", left, what)
        time.sleep(left)

    def _refusal(self, what: str, error: Any) -> Exception:
        if error.status == HTTPStatus.UNAUTHORIZED:
            return SchedulerDownError(_EXPIRED)
        if error.status == HTTPStatus.FORBIDDEN:
            return InputError(
                f"Kubernetes does not let this account {what} ({error.status}). Give it the "
                "ClusterRole in examples/watch-kueue.yaml."
            )
        if error.status == HTTPStatus.NOT_FOUND:
            # An upgrade of Kueue may have withdrawn this version of its API.
            self._version = ""
        # After etcd was restored, a version lies in its future.
        lost = error.status == HTTPStatus.GONE or "Too large resource version" in str(error)
        kind = OutOfStepError if lost else SchedulerDownError
        return kind(f"Kubernetes could not {what}: {error.status} {error.reason}.")


def connect(context: str | None) -> Any:
    settings, path = client.Configuration(), os.environ.get("KUBECONFIG")
    try:
        if not (context or path) and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(path, context, settings, False)
            _follow_token_file(settings, path or config.KUBE_CONFIG_DEFAULT_LOCATION, context)
    except (config.ConfigException, yaml.YAMLError, OSError) as error:
        # A YAML error quotes the file, which holds secrets.
        cause = "its kubeconfig is no valid YAML" if isinstance(error, yaml.YAMLError) else error
        raise InputError(
            f"Cannot find Kubernetes: {str(cause).rstrip('.')}. Set KUBECONFIG, or run in a pod."
        ) from None
    settings.retries = 0
    return client.ApiClient(settings)


def _follow_token_file(settings: Any, path: str, context: str | None) -> None:
    """As kubectl does. The client would read it only once."""
    merged = KubeConfigMerger(path).config
    named = merged["contexts"].get_with_name(context or merged["current-context"])["context"]
    entry = merged.safe_get("users") and merged["users"].get_with_name(
        named.safe_get("user"), safe=True
    )
    if not (entry and (user := entry["user"]) and "tokenFile" in user and "token" not in user):
        return
    file = Path(entry.path).parent / user["tokenFile"]

    def read_again(current: Any) -> None:
        with suppress(OSError):
            current.api_key["BearerToken"] = f"Bearer {file.read_text().strip()}"

    settings.refresh_api_key_hook = read_again
