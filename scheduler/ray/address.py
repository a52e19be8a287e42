"""The one form of Ray address that the dispatcher accepts."""

import re

from queuetune.base.errors import InputError

_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", re.ASCII)


def check_address(text: str) -> str:
    """Ray reads `local` as "start a cluster" and `auto` as "find one", so insist on a port."""
    match = _HOST_AND_PORT.fullmatch(text)
    if not match or not 0 < int(match[1]) < 65536:
        raise InputError(
            f"{text!r} is not a Ray address. Give the head node's HOST:PORT, as `ray start` "
            "prints it."
        )
    return text
