"""What an operator decides about one server, by flags or QUEUETUNE_* variables."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from queuetune.base.errors import InputError
from queuetune.base.own_token import is_loopback
from queuetune.scheduler.ray.address import check_address

MIN_TOKEN_LENGTH = 16
_MAKE_A_TOKEN = "export QUEUETUNE_ADMIN_TOKENS=$(openssl rand -hex 32)"


def _split_commas(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return [part.strip() for part in value.split(",") if part.strip()]


def _check_token(token: SecretStr) -> SecretStr:
    text = token.get_secret_value()
    if len(text) < MIN_TOKEN_LENGTH or not all("!" <= letter <= "~" for letter in text):
        raise ValueError(
            f"a token needs at least {MIN_TOKEN_LENGTH} ASCII characters and no space. "
            "Make one with: openssl rand -hex 32"
        )
    return token


_Token = Annotated[SecretStr, AfterValidator(_check_token)]
_Tokens = Annotated[tuple[_Token, ...], NoDecode, BeforeValidator(_split_commas)]
_Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)]


class ServerSettings(BaseSettings):
    """docs/service.md and docs/reference.md explain each field."""

    model_config = SettingsConfigDict(
        env_prefix="QUEUETUNE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    db: str | None = Field(default=None, repr=False)
    # Not `port`: Kubernetes sets QUEUETUNE_PORT=tcp://... beside a Service named queuetune.
    listen_host: str = "127.0.0.1"
    listen_port: int = Field(default=8000, ge=0, le=65535)
    allowed_hosts: _Names = ()
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None

    read_tokens: _Tokens = ()
    submit_tokens: _Tokens = ()
    execute_tokens: _Tokens = ()
    admin_tokens: _Tokens = ()
    ray_address: Annotated[str, AfterValidator(check_address)] | None = None

    router: FilePath | None = None
    webhook_host: str | None = None
    webhook_listen_port: int = Field(default=8443, ge=0, le=65535)
    webhook_cert: FilePath | None = None
    webhook_key: FilePath | None = None

    run_studies: bool = True
    workers: int | None = Field(default=None, ge=1)

    max_upload_mb: int = Field(default=256, ge=1)
    max_evaluations: int = Field(default=100_000, ge=1)
    max_time_limit: float = Field(default=6 * 3600, gt=0)
    max_queued_studies: int = Field(default=20, ge=1)

    @classmethod
    def read(cls, flags: dict[str, Any]) -> Self:
        """Flags override the environment. A bad value raises InputError."""
        try:
            return cls(**flags)
        except ValidationError as error:
            problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "path_not_file":
            message = f"there is no file {problem['input']}"
        for field in map(str, problem["loc"][:1]):
            flag = "--" + field.replace("listen_", "").replace("_", "-")
            message = f"{flag if field in flags else f'QUEUETUNE_{field.upper()}'}: {message}"
        raise InputError(message)

    @property
    def has_tokens(self) -> bool:
        return any((self.read_tokens, self.submit_tokens, self.execute_tokens, self.admin_tokens))

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.listen_host)

    @model_validator(mode="after")
    def _check_exposure(self) -> Self:
        if not self.has_tokens and not self.on_loopback:
            raise ValueError(
                f"Other machines can reach {self.listen_host}, so the server needs a token "
                f"that you can give to its callers. Set one first: {_MAKE_A_TOKEN}"
            )
        if not self.has_tokens and self.ray_address:
            raise ValueError(
                "--ray-address lets callers run programs on your Ray cluster, so the server "
                f"needs a token that you can give to them. Set one first: {_MAKE_A_TOKEN}"
            )
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("TLS needs both --tls-cert and --tls-key.")
        webhook = (self.router, self.webhook_cert, self.webhook_key)
        if any(webhook) and not all(webhook):
            raise ValueError(
                "The webhook needs --router, --webhook-cert and --webhook-key together, "
                "because Kubernetes calls it over HTTPS only."
            )
        return self
