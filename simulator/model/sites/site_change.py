"""The settings in which a change differs from today's site."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, GetCoreSchemaHandler, TypeAdapter, ValidationError
from pydantic_core import CoreSchema, core_schema

from queuetune.base.errors import InputError
from queuetune.base.words import listed
from queuetune.simulator.model.sites.bounds import MAX_CHANGED
from queuetune.simulator.model.sites.setting_table import (
    ANY_NAME,
    SETTINGS,
    Place,
    Setting,
    fits_steps,
    is_usual_cap,
    no_such_setting,
    setting_at,
)
from queuetune.simulator.model.sites.site import Site

_LONGEST_NAME = 320
_NAMED_BY = {"queues": "name", "cohorts": "name", "quotas": "flavour"}
"""The sections that a site lists, each with what names an entry."""


class SiteChange(dict[Place, Any]):
    """Checked values by place, in one order. None lifts a limit. Never edit one."""

    def __init__(self, values: Mapping[Place, Any]) -> None:
        super().__init__((place, _checked(place, values[place])) for place in sorted(values))

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        plain = handler.generate_schema(dict[str, Any])
        written = core_schema.plain_serializer_function_ser_schema(cls.to_dict, return_schema=plain)
        return core_schema.no_info_plain_validator_function(
            cls.parse, json_schema_input_schema=plain, serialization=written
        )

    @classmethod
    def parse(cls, data: Any) -> Self:
        """From the site file's own spelling. Listed entries may also stand under their names."""
        if isinstance(data, cls):
            return data
        if len(values := dict(islice(_flattened(data, ()), MAX_CHANGED + 1))) > MAX_CHANGED:
            raise InputError(f"a change has at most {MAX_CHANGED:,} settings")
        for place in values:
            if ANY_NAME in place and not is_usual_cap(place):
                raise InputError(
                    f"{'.'.join(place)} needs a name in place of `*`, which only "
                    "accounts.*.users.*.jobs and .gpus take"
                )
        return cls(values)

    def to_dict(self) -> dict[str, Any]:
        return dict(_as_in_a_file(_nested(self), ()))

    def applied_to(self, site: Site) -> Site:
        return _applied(id(site), site, self)


def places_meant(site: Site, place: Place, change: Container[Place] = ()) -> list[Place]:
    """For the usual cap, the associations that have it and that the change does not name."""
    if not is_usual_cap(place):
        return [place]
    resource, today = place[-1], value_at(site, place)
    alike = (
        ("accounts", name, "users", user, resource)
        for name, account in site.accounts.items()
        for user, member in account.users.items()
        if getattr(member, resource) == today
    )
    return [each for each in alike if each not in change]


@lru_cache(maxsize=64)
def _applied(_identity: int, site: Site, change: SiteChange) -> Site:
    """A search asks for the same few often. The identity spares comparing two large sites."""
    for section in {place[0] for place in change}:
        if section != site.scheduler and {section, site.scheduler} & {"kueue", "volcano"}:
            raise InputError(
                f"The change sets `{section}`, which a {site.scheduler.title()} site does not "
                "have. Give the site that it was made for."
            )
    usual = SiteChange({x: value for x, value in change.items() if is_usual_cap(x)})
    named = {x: value for x, value in change.items() if x not in usual}
    try:
        site = _with_usual_caps(id(site), site, usual) if usual else site
        changed: Site = _changed(site, _nested(named), site)
    except InputError as error:
        raise InputError(f"The change does not suit the site: {error}.") from None
    return changed


@lru_cache(maxsize=8)
def _with_usual_caps(_identity: int, site: Site, caps: SiteChange) -> Site:
    """Changes with the same caps share one tree of accounts, and so the tables built from it."""
    values = {x: value for place, value in caps.items() for x in places_meant(site, place)}
    changed: Site = _changed(site, _nested(values), site)
    return changed


def value_at(site: Site, place: Place) -> Any:
    """An entry that the site does not list has the values that hold without it."""
    if is_usual_cap(place):
        return site.usual_cap(place[-1])
    part: Any = site
    for depth, step in enumerate(place):
        part = _inside(part, step, place[:depth], site)
    return part


def added_entries(change: Iterable[Place], site: Site) -> set[Place]:
    """The users, accounts, QOS and partitions that the change names and the site does not."""
    return {
        place[: depth + 1]
        for place in change
        if not is_usual_cap(place)
        for depth, step in enumerate(setting_at(place).steps)
        if step == ANY_NAME
        and place[depth] not in _entries(value_at(site, place[:depth]), place[:depth])
    }


def values_of(site: Site, setting: Setting) -> dict[Place, Any]:
    """For each entry that the site lists."""
    found: dict[Place, Any] = {(): site}
    for step in setting.steps:
        found = {
            (*place, name): inner
            for place, part in found.items()
            if part is not None
            for name, inner in (
                _entries(part, place).items() if step == ANY_NAME else [(step, getattr(part, step))]
            )
        }
    return found


def _entries(section: Any, place: Place) -> dict[str, Any]:
    if isinstance(section, dict):
        return section
    return {getattr(entry, _NAMED_BY[place[-1]]): entry for entry in section}


def _inside(part: Any, step: str, place: Place, site: Site) -> Any:
    if isinstance(part, BaseModel):
        return getattr(part, step)
    if part is None:
        raise InputError(f"A {site.scheduler.title()} site has no `{place[-1]}`")
    if step in (entries := _entries(part, place)):
        return entries[step]
    if isinstance(part, tuple):
        known = listed(entries, 8) or "none"
        raise InputError(f"{'.'.join(place)} has no {step[:100]!r}; the site's file lists {known}")
    # A user's own caps replace those of every user, so the ones that are not changed come along.
    return site.limits.user if place == ("limits", "users") else _model_at((*place, step))()


def _changed(part: Any, values: Any, site: Site, place: Place = ()) -> Any:
    if not isinstance(values, dict):
        return values
    new = {
        step: _changed(_inside(part, step, place, site), inner, site, (*place, step))
        for step, inner in values.items()
    }
    if isinstance(part, tuple):
        return tuple((_entries(part, place) | new).values())
    return part | new if isinstance(part, dict) else part.replace(**new)


def _model_at(place: Place) -> Any:
    kind: Any = Site
    for step in place:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kind = kind.model_fields[step].annotation
            kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
        else:
            kind = next(x for x in get_args(kind) if isinstance(x, type))
    return kind


@cache
def _validator(setting: Setting) -> TypeAdapter[Any]:
    field = _model_at(setting.steps[:-1]).model_fields[setting.steps[-1]]
    kind: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return TypeAdapter(kind, config={"allow_inf_nan": False})


def _checked(place: Place, value: Any) -> Any:
    setting = setting_at(place)
    if isinstance(value, bool) and setting.unit != "choice":
        raise InputError(f"{'.'.join(place)} takes a number, not true or false")
    try:
        value = _validator(setting).validate_python(value)
    except ValidationError as error:
        wanted = ", or ".join(x["msg"].removeprefix("Value error, ") for x in error.errors())
        raise InputError(f"{'.'.join(place)}: {wanted}") from None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _next_steps(place: Place) -> set[str]:
    depth = len(place)
    return {
        x.steps[depth] for x in SETTINGS if x.steps[depth:] and fits_steps(place, x.steps[:depth])
    }


def _naming_key(place: Place) -> str | None:
    listed = place and place[0] in ("kueue", "volcano") and ANY_NAME in _next_steps(place)
    return _NAMED_BY.get(place[-1]) if listed else None


def _flattened(data: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    steps = _next_steps(place)
    if not steps:
        yield place, data
        return
    key, where = _naming_key(place), ".".join(place) or "it"
    if key and isinstance(data, list) and all(isinstance(x, dict) and key in x for x in data):
        entries = [(x[key], {name: x[name] for name in x if name != key}) for x in data]
    elif isinstance(data, dict):
        entries = list(data.items())
    else:
        by_name = f"settings by name: {', '.join(sorted(steps)).replace(ANY_NAME, 'NAME')}"
        form = f"a list of entries, each with its `{key}`" if key else by_name
        raise InputError(f"{where} takes {form}{'' if place else '. A site file goes in --site'}")
    names = [str(name) for name, _ in entries]
    if ANY_NAME not in steps:
        names = [re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[- ]", "_", x[:100]).lower() for x in names]
    if len(entries) > MAX_CHANGED or len(set(names)) < len(names):
        raise InputError(f"{where} takes each name once, and at most {MAX_CHANGED:,} of them")
    for name, (_, inner) in zip(names, entries, strict=True):
        if steps & {name, ANY_NAME} and 0 < len(name) <= _LONGEST_NAME:
            yield from _flattened(inner, (*place, name))
        else:
            raise no_such_setting(".".join((*place, name)))


def _nested(values: Mapping[Place, Any]) -> dict[str, Any]:
    top: dict[str, Any] = {}
    for place, value in values.items():
        section = top
        for step in place[:-1]:
            section = section.setdefault(step, {})
        section[place[-1]] = value
    return top


def _as_in_a_file(part: Any, place: Place) -> Any:
    if not isinstance(part, dict):
        return part
    inner = {step: _as_in_a_file(each, (*place, step)) for step, each in part.items()}
    key = _naming_key(place)
    return [{key: name, **entry} for name, entry in inner.items()] if key else inner
