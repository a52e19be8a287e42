"""One app on one port, with or without TLS."""

import asyncio
import errno
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from queuetune.base.errors import InputError

_STOP_SECONDS = 10
_TICKS_A_SECOND = 10

logger = logging.getLogger(__name__)


class Listener(uvicorn.Server):
    """Binds at once, so that a taken port or a bad certificate is refused before anything runs."""

    def __init__(
        self, app: ASGIApp, host: str, port: int, certificate: Path | None, key: Path | None
    ) -> None:
        self._tls_files = (certificate, key) if certificate and key else None
        self._tls_stamp = self._stamp_tls_files()
        if self._tls_files:
            _check_certificate(*self._tls_files)
        config = uvicorn.Config(
            app,
            ssl_certfile=certificate,
            ssl_keyfile=key,
            http="h11",
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        super().__init__(config)
        self.socket = _bind(host, port)
        self.on_start: Callable[[], None] = lambda: None
        self.on_stop: Callable[[], None] = lambda: None

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        return f"{'https' if self._tls_files else 'http'}://{host}:{port}"

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Serve on a thread with its own event loop, so that no other listener can hold it up."""
        thread = threading.Thread(target=self.run, args=([self.socket],))
        thread.start()
        try:
            yield
        finally:
            self.should_exit = True
            thread.join()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self.on_start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.on_stop()
        await super().shutdown(sockets)

    async def on_tick(self, counter: int) -> bool:
        if self._tls_files and counter % _TICKS_A_SECOND == 0:
            await asyncio.to_thread(self._renew_certificate, *self._tls_files)
        return await super().on_tick(counter)

    def _renew_certificate(self, certificate: Path, key: Path) -> None:
        stamp = self._stamp_tls_files()
        if stamp == self._tls_stamp or self.config.ssl is None:
            return
        self._tls_stamp = stamp
        try:
            # A failed load would leave the live context with half of a pair.
            _check_certificate(certificate, key)
            self.config.ssl.load_cert_chain(certificate, key)
        except (InputError, OSError) as error:
            logger.warning("Keeping the old certificate. %s", error)
        else:
            logger.info("Loaded the new certificate in %s", certificate)

    def _stamp_tls_files(self) -> list[int]:
        try:
            return [path.stat().st_mtime_ns for path in self._tls_files or ()]
        except OSError:
            return []


def _check_certificate(certificate: Path, key: Path) -> None:
    try:
        # Without a password, OpenSSL would ask the terminal for one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError:
        raise InputError(
            f"Cannot read {certificate} and {key} as a certificate and its private key. "
            "Give both in PEM form, with no passphrase."
        ) from None


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        # asyncio turns off Nagle's 40 ms delay only for sockets that name their protocol.
        with socket.socket(family, kind, protocol) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen()
            return listener.dup()
    except (OSError, UnicodeError) as error:
        port_refused = getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES)
        remedy = "Choose another port." if port_refused else "Give an address of this machine."
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot listen on {host} port {port}: {reason}. {remedy}") from None
