"""Serves the app, and the admission webhook if asked, until a signal stops them."""

import gc
import logging
import signal
from contextlib import ExitStack, suppress
from typing import Any

from queuetune.api.app import create_app
from queuetune.api.server.invitation import invite
from queuetune.api.server.listener import Listener
from queuetune.api.settings import ServerSettings
from queuetune.base.logs import configure_logs
from queuetune.base.own_token import own_token
from queuetune.storage.database import Database

logger = logging.getLogger(__name__)


def serve(**flags: Any) -> None:
    """`flags` are fields of ServerSettings, and override the environment."""
    settings = ServerSettings.read(flags)
    with ExitStack() as stack:
        database = stack.enter_context(Database(settings.db))
        token = None if settings.has_tokens else own_token()
        app = create_app(database, settings, token)
        main = Listener(
            app, settings.listen_host, settings.listen_port, settings.tls_cert, settings.tls_key
        )
        stack.enter_context(main.socket)
        webhook = _webhook_listener(settings)
        configure_logs()
        if webhook:
            stack.enter_context(webhook.in_background())
            fields = {"webhook_url": webhook.url}
            logger.info("Routing jobs on %s", webhook.url, extra={"fields": fields})
        if not settings.on_loopback and not settings.tls_cert:
            logger.warning("Tokens travel in the clear unless a proxy adds TLS. See --tls-cert.")

        def announce() -> None:
            logger.info("Serving %s on %s", database, main.url, extra={"fields": {"url": main.url}})
            if token:
                invite(main.url, token)

        main.on_start = announce
        # Event streams never end by themselves, and uvicorn waits for every open response.
        main.on_stop = app.state.stopping.set
        # uvicorn raises the signal again once it has stopped, which must not skip the tidying up.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # A full collection over everything that was imported would stall a request now and then.
        gc.freeze()
        with suppress(KeyboardInterrupt):
            main.run([main.socket])


def _webhook_listener(settings: ServerSettings) -> Listener | None:
    if settings.router is None:
        return None
    from queuetune.api.webhook import create_webhook_app

    return Listener(
        create_webhook_app(settings.router),
        settings.webhook_host or settings.listen_host,
        settings.webhook_listen_port,
        settings.webhook_cert,
        settings.webhook_key,
    )
