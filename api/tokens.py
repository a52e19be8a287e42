"""Who is calling: bearer tokens, their scopes, and the cookie that stands for one in a browser."""

import hashlib
import hmac
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, get_args

from itsdangerous import BadData, TimestampSigner
from starlette.exceptions import HTTPException

from queuetune.api.settings import ServerSettings
from queuetune.base.user_tokens import Holder

Scope = Literal["read", "submit", "execute", "admin"]
"""Each scope includes those before it."""

COOKIE = "queuetune_session"
SESSION_SECONDS = 12 * 3600
_SCOPES: tuple[Scope, ...] = get_args(Scope)


@dataclass(frozen=True)
class Identity:
    """What a caller may do."""

    scope: Scope
    session: str | None = None
    """Names a browser's sign-in."""
    holder: Holder | None = None
    """The one user whom the token names."""

    @property
    def is_operator(self) -> bool:
        return self.may("submit")

    def user_of(self, cluster: str) -> str | None:
        return self.holder.user if self.holder and self.holder.cluster == cluster else None

    def may(self, scope: Scope) -> bool:
        return _SCOPES.index(self.scope) >= _SCOPES.index(scope)

    def require(self, scope: Scope) -> None:
        if not self.may(scope):
            detail = f"This needs a token with the {scope} scope; yours has the {self.scope} scope."
            raise too_narrow(scope, detail)


def too_narrow(needed: Scope, detail: str) -> HTTPException:
    headers = {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{needed}"'}
    return HTTPException(403, detail, headers)


def identify_token(settings: ServerSettings, offered: str) -> Identity | None:
    for identity, token in _tokens(settings, Holder.named_in(offered)):
        if hmac.compare_digest(offered.encode(errors="replace"), token.encode()):
            return identity
    return None


def make_cookie(token: str, holder: Holder | None = None) -> str:
    """Signed with the token: every server that has it accepts the cookie, and only while it has."""
    signed = _signer(token).sign(secrets.token_hex(16)).decode()
    return f"{holder}:{signed}" if holder else signed


def identify_cookie(settings: ServerSettings, cookie: str) -> Identity | None:
    """Whether its session has been signed out of is the database's to say."""
    signed = cookie.rpartition(":")[2]
    for identity, token in _tokens(settings, Holder.named_in(cookie)):
        with suppress(BadData):
            session = _signer(token).unsign(signed, max_age=SESSION_SECONDS).decode()
            return replace(identity, session=session)
    return None


def _signer(token: str) -> TimestampSigner:
    return TimestampSigner(token, salt=COOKIE, digest_method=hashlib.sha256)


def _tokens(settings: ServerSettings, holder: Holder | None) -> Iterator[tuple[Identity, str]]:
    """The listed tokens, and those that operators could have made for this holder."""
    # The narrowest scope comes first, and so holds for a token that is listed twice.
    for scope in _SCOPES:
        for secret in getattr(settings, f"{scope}_tokens"):
            yield Identity(scope), secret.get_secret_value()
            if holder and secret not in settings.read_tokens:
                yield Identity("read", holder=holder), holder.token(secret.get_secret_value())
