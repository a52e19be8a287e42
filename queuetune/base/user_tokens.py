"""Tokens that name one user of one cluster: `CLUSTER:USER:SIGNATURE`.

Each is made from an operator's token, so no server needs to be told of it, and it ends with that
token. It does not give the operator's token away.
"""

import hmac
from typing import NamedTuple, Self
from urllib.parse import quote, unquote


class Holder(NamedTuple):
    cluster: str
    user: str

    def __str__(self) -> str:
        return ":".join(quote(part, safe="") for part in self)

    @classmethod
    def named_in(cls, text: str) -> Self | None:
        """Whom a token claims to be for. Only its signature can show that it is."""
        parts = text.split(":")
        if len(parts) != 3 or not (all(parts) and text.isascii()):
            return None
        return cls(unquote(parts[0]), unquote(parts[1]))

    def token(self, operators_token: str) -> str:
        # The first word tells this apart from a proof, which a server signs for whoever asks.
        signature = hmac.new(operators_token.encode(), f"user {self}".encode(), "sha256")
        return f"{self}:{signature.hexdigest()}"
