"""Messages as HTML. They are worded for a terminal, and the dashboard names its controls instead.

A downloaded page has no controls, so it keeps the commands.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from markupsafe import Markup, escape

from queuetune.dashboards.controls import CHOICES, LABELS, PHRASES

_has_controls = ContextVar("has_controls", default=False)

_FLAG = r"--(?P<flag>[a-z][a-z-]*[a-z])(?: (?P<value>'[^'\n]*'|[^\s;]*[^\s,;.):]))?"
_PARTS = re.compile(
    # What a user named is quoted, and stays as it is.
    r"(?<!\w)'[^'\n]*'(?!\w)"
    r"|`(?P<code>[^`\n]+)`"
    # Another program's command, with flags of its own.
    r"|(?<=\b[Rr]un: )(?<!never run: )(?P<command>[^\n]+)"
    rf"|(?<![\w-]){_FLAG}"
)
_PLACEHOLDER = re.compile(r"[A-Z]+")
_VALUE = re.compile(r"'.*'|\d.*|.*=.*|\w+(,\w+)+|cp\d+|(utf|latin)-.*")


@contextmanager
def with_controls(present: bool) -> Iterator[None]:
    """Says whether what is rendered meanwhile is for the dashboard."""
    before = _has_controls.set(present)
    try:
        yield
    finally:
        _has_controls.reset(before)


def prose(text: str) -> Markup:
    """Escaped, with code set as code. A script can find each flag by `data-flag`."""
    text = str(text)
    if _has_controls.get():
        for pattern, words in PHRASES:
            text = pattern.sub(words, text)
    return _marked(text)


def _marked(text: str) -> Markup:
    parts, done = [], 0
    while found := _PARTS.search(text, done):
        marked, end = _flag(found) if found["flag"] else (_literal(found), found.end())
        parts += [escape(text[done : found.start()]), marked]
        done = end
    return Markup().join([*parts, text[done:]])


def _literal(found: re.Match[str]) -> Markup:
    code = found["code"] or found["command"]
    if not code:
        return escape(found[0])
    flags = re.findall(r"--([a-z-]+)", code)
    if _has_controls.get() and code.startswith("--") and all(flag in LABELS for flag in flags):
        return _marked(code.replace(" --", " and --"))
    return Markup("<code>{}</code>").format(code)


def _flag(found: re.Match[str]) -> tuple[Markup, int]:
    """Also where it ends, since the next word may be its value or a part of the sentence."""
    flag, word = found["flag"], found["value"] or ""
    choice = CHOICES.get(flag, {}).get(word)
    is_value = bool(choice or _VALUE.fullmatch(word))
    end = found.end() if is_value or _PLACEHOLDER.fullmatch(word) else found.end("flag")
    value = word.strip("'") * is_value
    if not (_has_controls.get() and flag in LABELS):
        tag, words = "code", found.string[found.start() : end]
    else:
        tag, words = "span", f"“{LABELS[flag]}{f': {choice or value}' * is_value}”"
    return Markup('<{0} data-flag="{1}" data-value="{2}">{3}</{0}>').format(
        tag, flag, value, words
    ), end
