"""`queuetune serve`."""

from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Option

from queuetune.cli.options.common import DatabaseUrl


@dataclass(frozen=True)
class ServerOptions:
    """Fields of ServerSettings. Their defaults, and their variables, live there."""

    db: DatabaseUrl = None
    listen_host: Annotated[
        str | None,
        Option("--host", help="Any address but loopback needs tokens. [default: 127.0.0.1]"),
    ] = None
    listen_port: Annotated[
        int | None, Option("--port", min=0, max=65535, help="0 picks a free one. [default: 8000]")
    ] = None
    tls_cert: Annotated[Path | None, Option(help="Serve HTTPS with this PEM certificate.")] = None
    tls_key: Annotated[Path | None, Option(help="The certificate's private key.")] = None
    run_studies: Annotated[
        bool | None,
        Option(help="Run studies here, or leave them to `queuetune worker`. [default: run]"),
    ] = None
    workers: Annotated[
        int | None, Option(min=1, help="Threads that evaluate a study. [default: every core]")
    ] = None
    ray_address: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT", help="Let live clusters run commands on this Ray. Needs tokens."
        ),
    ] = None
    router: Annotated[
        Path | None,
        Option(help="Also serve the Kubernetes admission webhook, from an export's router.json."),
    ] = None
    webhook_host: Annotated[str | None, Option(help="[default: --host]")] = None
    webhook_listen_port: Annotated[
        int | None, Option("--webhook-port", min=0, max=65535, help="[default: 8443]")
    ] = None
    webhook_cert: Annotated[Path | None, Option(help="The webhook's PEM certificate.")] = None
    webhook_key: Annotated[Path | None, Option(help="That certificate's private key.")] = None


def serve(options: ServerOptions) -> None:
    """Serve the dashboard and the API.

    Tokens come from QUEUETUNE_READ_TOKENS, QUEUETUNE_SUBMIT_TOKENS, QUEUETUNE_EXECUTE_TOKENS and
    QUEUETUNE_ADMIN_TOKENS, each a list with commas. With none, it makes an admin token that only
    you can read, and prints an address that signs in.
    """
    flags = {name: value for name, value in asdict(options).items() if value is not None}
    # By name, because the command line and the API may not import each other.
    import_module("queuetune.api.serving").serve(**flags)
