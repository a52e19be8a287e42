"""`queuetune serve`."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from queuetune.cli.options.common import DATABASE
from queuetune.cli.options.groups import given
from queuetune.cli.options.headings import expert, kubernetes, option


@dataclass(frozen=True)
class ServerOptions:
    """Fields of ServerSettings. Their defaults, and their variables, live there."""

    db: str | None = DATABASE
    listen_host: str | None = option(
        "Any address but loopback needs tokens. [default: 127.0.0.1]", flag="--host"
    )
    listen_port: int | None = option(
        "0 picks a free one. [default: 8000]", flag="--port", min=0, max=65535
    )
    tls_cert: Path | None = option("Serve HTTPS with this PEM certificate.")
    tls_key: Path | None = option("The certificate's private key.")
    run_studies: bool | None = expert(
        "Run studies here, or leave them to `queuetune worker`. [default: run]"
    )
    workers: int | None = expert("Threads that evaluate a study. [default: every core]", min=1)
    ray_address: str | None = expert(
        "Let live clusters run commands on this Ray. Needs tokens.", "HOST:PORT"
    )
    router: Path | None = kubernetes(
        "Also serve the Kubernetes admission webhook, from an export's router.json."
    )
    webhook_host: str | None = kubernetes("[default: --host]")
    webhook_listen_port: int | None = kubernetes(
        "[default: 8443]", flag="--webhook-port", min=0, max=65535
    )
    webhook_cert: Path | None = kubernetes("The webhook's PEM certificate.")
    webhook_key: Path | None = kubernetes("That certificate's private key.")


def serve(options: ServerOptions) -> None:
    """Serve the dashboard and the API.

    Tokens come from QUEUETUNE_READ_TOKENS, QUEUETUNE_SUBMIT_TOKENS, QUEUETUNE_EXECUTE_TOKENS and
    QUEUETUNE_ADMIN_TOKENS, each a list with commas. With none, it makes an admin token that only
    you can read, and prints an address that signs in. To replace that token, delete
    queuetune/token in your data folder, and restart. A browser stays signed in for 12 hours.
    """
    # By name, because the command line and the API may not import each other.
    import_module("queuetune.api.serving").serve(**given(options))
