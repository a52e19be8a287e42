"""The errors that a user can mend. Anything else that is raised is a bug."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class NotFoundError(InputError):
    """The named workload, study, configuration, cluster or job does not exist."""


class ConflictError(InputError):
    """The request is well formed, but the present state does not allow it."""


class LimitError(InputError):
    """The input is past a stated limit."""


class TooSlowError(LimitError):
    """A simulation was stopped because it cost more than it was allowed."""


class UnavailableError(Exception):
    """The input was fine, but the database is locked, damaged, read-only, full or out of reach."""


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(
        f"{what} is not installed. Install queuetune with its {extra} extra: "
        f"in a clone, run pip install '.[{extra}]'"
    )


def explain_validation(error: ValidationError) -> str:
    """One line that names each bad field."""
    problems, found = [], error.errors(include_url=False)
    parents = {each["loc"][:depth] for each in found for depth in range(len(each["loc"]))}
    for problem in found:
        # pydantic counts only the valid entries, so a list with bad ones seems too short as well.
        if problem["type"] == "too_short" and problem["loc"] in parents:
            continue
        field = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
