"""How a process ended, in words."""

import signal


def describe_exit(status: int) -> str:
    """`status` is as multiprocessing and subprocess give it: negative for a signal."""
    if status >= 0:
        return f"exit status {status}"
    try:
        return f"{signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except ValueError:
        return f"signal {-status}"
