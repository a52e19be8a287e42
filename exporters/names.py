"""Names that Kubernetes, Slurm, Lua and a shell all take as they are."""

import re
import unicodedata

from queuetune.simulator.model.config import Config

MAX_LABEL = 63
_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_RESOURCE = rf"(?:{_LABEL}(?:\.{_LABEL}){{0,7}}/)?[A-Za-z0-9](?:[-\w.]{{0,61}}[A-Za-z0-9])?"
_URL = r"https://[-\w.\[\]:]{1,260}(?:/[-\w./]{0,200})?"


def queue_names(config: Config, prefix: str) -> list[str]:
    """Such as `wfq-0-small`. The number keeps names apart, and lists them in routing order."""
    digits = len(str(len(config.queues) - 1))
    names = []
    for index, queue in enumerate(config.queues):
        plain = unicodedata.normalize("NFKD", queue.name).encode("ascii", "ignore").decode()
        words = [] if queue.name == f"q{index}" else re.findall("[a-z0-9]+", plain.lower())
        names.append("-".join([prefix, f"{index:0{digits}}", *words])[:MAX_LABEL].rstrip("-"))
    return names


def check_label(text: str) -> str:
    return _check(_LABEL, text, "lower-case letters, digits and inner hyphens, such as team-a")


def check_resource(text: str) -> str:
    return _check(_RESOURCE, text, "a name such as amd.com/gpu, or gpu on Slurm")


def check_webhook_url(text: str) -> str:
    return _check(_URL, text, "an address such as https://queuetune.example.org:8443/route")


def _check(pattern: str, text: str, remedy: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError(f"{text[:80]!r} is not valid; use {remedy}")
    return text
