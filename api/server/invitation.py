"""Tells whoever started a server with no tokens how to get in."""

import os
import stat
import sys
from pathlib import Path

from queuetune.base.own_token import token_file


def invite(url: str, token: str) -> None:
    """On standard output, apart from the log."""
    if sys.stdout is None:
        return
    if _others_may_read(sys.stdout.fileno()):
        text = (
            f"Sign in at {url}/login with the token in {token_file()}\n"
            "It is not printed, because other users may be able to read this output."
        )
    else:
        text = (
            f"Open this address to sign in, and keep it to yourself:\n\n"
            f"    {url}/login?token={token}\n\n"
            f"Scripts find the token in {token_file()}"
        )
    print(text, flush=True)


def _others_may_read(descriptor: int) -> bool:
    output = os.fstat(descriptor)
    if os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}":
        return True
    if not stat.S_ISREG(output.st_mode) or not output.st_mode & (stat.S_IRGRP | stat.S_IROTH):
        return False
    try:
        folders = Path(f"/proc/self/fd/{descriptor}").readlink().parents
        return all(folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for folder in folders)
    except OSError:
        return True
