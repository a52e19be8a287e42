"""The admin token of a user's own servers, which is made when they are given none."""

import hmac
import ipaddress
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from queuetune.base import private
from queuetune.base.errors import InputError

CHALLENGE_HEADER = "X-Challenge"
PROOF_HEADER = "X-Proof"
_BYTES = 32


def token_file() -> Path:
    return private.data_folder() / "token"


def read_own_token() -> str | None:
    """None if no server has made one yet."""
    path = token_file()
    try:
        with path.open(encoding="ascii", errors="replace") as file:
            found, token = os.fstat(file.fileno()), file.read().strip()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if found.st_uid != os.geteuid() or found.st_mode & private.OTHERS:
        fault = "is open to other users, so its token may be known"
    elif not re.fullmatch(f"[0-9a-f]{{{2 * _BYTES}}}", token):
        fault = "does not hold a token that queuetune made"
    else:
        return token
    raise InputError(
        f"{path} {fault}. Delete it and start the server again, which makes a new one. "
        "Or give the server a token of yours in QUEUETUNE_ADMIN_TOKENS."
    )


def own_token() -> str:
    """The same one at every start, so that sign-ins and scripts outlast a restart."""
    path = token_file()
    try:
        while (token := read_own_token()) is None:
            _make(path)
    except OSError as error:
        raise InputError(
            f"Cannot keep a token in {path}: {error.strerror}. Allow writing there, or give the "
            "server one: export QUEUETUNE_ADMIN_TOKENS=$(openssl rand -hex 32)"
        ) from None
    return token


def is_loopback(host: str) -> bool:
    """The token is for servers at such addresses alone."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proof(token: str, challenge: str, host: str, port: int) -> str:
    """Shows that whoever listens at an address has the token, without giving it away.

    It names the address, or a stranger could pass the challenge on to the real server.
    """
    return hmac.new(token.encode(), f"{host} {port} {challenge}".encode(), "sha256").hexdigest()


def _make(path: Path) -> None:
    private.make_folder(path.parent)
    draft = path.with_name(f".token-{secrets.token_hex(8)}")
    try:
        private.create_file(draft, secrets.token_hex(_BYTES) + "\n")
        # Of servers that start together, one wins, and none sees half a token.
        with suppress(FileExistsError):
            path.resolve().hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
