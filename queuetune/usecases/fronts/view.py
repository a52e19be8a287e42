"""The view of a study, which is all in its page's address, and what it asks.

The page's parts, its brief and its report all take that address, and read it here.
"""

import re
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import parse_qsl

from queuetune.dashboards.front_view import describe_metric
from queuetune.dashboards.prose import prose
from queuetune.optimizer.advice.advice import Advice, AdviceRequest
from queuetune.optimizer.advice.wish import (
    MOST_LONGER_FOR_ONE,
    Wish,
    with_losses_as_bounds,
    with_today,
)
from queuetune.optimizer.preferences.answer import Answer, Parameter, UnboundParameterError
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.parsing import parse_preference
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.request import Query
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.simulator.analysis.metric_names import AGAINST_TODAY
from queuetune.storage.database import Database
from queuetune.usecases.fronts.advise import answer_advice, running_today
from queuetune.usecases.fronts.measuring import Inquiry
from queuetune.usecases.fronts.query import answer_query

_PARAMETER = "param."
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.ASCII)
_ID = re.compile(r"\d{1,15}", re.ASCII)
# No point stores its losses, so their slider has no figures to span.
_LOSS_RANGE = {"low": 1.0, "high": 2 * MOST_LONGER_FOR_ONE}


@dataclass(frozen=True)
class View:
    """Those parts that need the server. static/study/address.js reads them by the same rules."""

    query: str
    """The preference: its bounds, as typed or as the sliders wrote them, and its goal."""
    params: dict[str, float]
    current: str | None
    """With no site, the baseline that runs today."""
    advise: bool
    """Whether the advice goes by the preference, and not by the study's own."""
    point: int | None
    compare: list[int]

    @classmethod
    def of(cls, address: str) -> Self:
        """From a query string. What makes no sense in it is left out."""
        given = dict(parse_qsl(address))

        def ids(name: str) -> list[int]:
            return [int(x) for x in given.get(name, "").split(",") if _ID.fullmatch(x)]

        return cls(
            query=given.get("query", "").strip(),
            params={
                name.removeprefix(_PARAMETER): float(value)
                for name, value in given.items()
                if name.startswith(_PARAMETER) and _NUMBER.fullmatch(value)
            },
            current=given.get("current"),
            advise=given.get("advise") == "1",
            point=next(iter(ids("point")), None),
            compare=ids("compare"),
        )


class Question:
    """A view's preference, read against its study. Each of its parameters has a value."""

    def __init__(self, db: Database, study_id: int, view: View) -> None:
        inquiry = Inquiry(db, study_id, view.current)
        self._db, self._study, self._current = db, inquiry.study, view.current
        self._today, self._evidence = running_today(inquiry.study, view.current), inquiry.evidence
        if any(each.name == self._today for each in self._evidence.baselines):
            self._evidence = with_today(self._evidence, self._today)
        asked = with_losses_as_bounds(Query.parse({"query": view.query, "params": view.params}))
        self._preference = _with_every_parameter(asked, self._evidence)
        self._states_goal = parse_preference(str(asked.query))[1] is not None
        values = {each.name: each.value for each in self._preference.parameters}
        self.request = asked.replace(params=values)

    @property
    def by_advice(self) -> bool:
        """Whether it names losses, which only advice measures."""
        return not self._preference.metrics.isdisjoint(AGAINST_TODAY)

    def answer(self) -> dict[str, Any]:
        """An Answer as static/study/preference.js reads it."""
        preference, goal = self._preference, self._preference.goal
        if self.by_advice:
            found = self._without_a_point()
        else:
            request = self.request.replace(limit=1)
            found = answer_query(self._db, self._study.id, request, self._current)
        return _plain(found) | {
            "by_advice": self.by_advice,
            "terms": preference.terms,
            "goal_term": f"{goal.direction} {goal.metric}" if self._states_goal else "",
            "parameters": [_slider_of(each) for each in found.parameters],
        }

    def _without_a_point(self) -> Answer:
        """The advice gives that. The other bounds still mark the front."""
        study, evidence, asked = self._study, self._evidence, self._preference
        wish = Wish.of(self.request, evidence, self._today, study.settings, study.objectives)
        table = evidence.searched
        matching = wish.preference.matches(table) & evidence.rows(evidence.front)
        return Answer(
            study=study.id,
            reading=wish.preference.reading,
            best=None,
            holds_out=None,
            matches=(),
            match_count=0,
            considered=0,
            front_matches=table.ids[matching].tolist(),
            goal=wish.preference.goal,
            bounds=asked.bounds,
            all_required=asked.all_required,
            parameters=asked.parameters,
            notices=wish.notices,
        )


def advice_in_view(db: Database, study_id: int, view: View) -> tuple[Advice, bool]:
    """The advice, and whether it goes by the view's preference."""
    asked: dict[str, Any] = {}
    if view.query:
        question = Question(db, study_id, view)
        if view.advise or question.by_advice:
            asked = question.request.model_dump(include={"query", "params"})
    request = AdviceRequest.parse(asked | {"current": view.current})
    return answer_advice(db, study_id, request), bool(asked)


def _with_every_parameter(query: Query, evidence: Evidence) -> Preference:
    """One with no value starts in the middle of the front, or for a loss at the usual bound."""
    try:
        return resolve(query, evidence)
    except UnboundParameterError as error:
        starts = {
            each.name: MOST_LONGER_FOR_ONE
            if each.metric in AGAINST_TODAY
            else float(f"{(each.low + each.high) / 2:.3g}")
            for each in error.parameters
            if each.value is None
        }
        return resolve(query.replace(params=starts | query.params), evidence)


def _slider_of(parameter: Parameter) -> dict[str, Any]:
    span = _LOSS_RANGE if parameter.metric in AGAINST_TODAY else {}
    return parameter.model_dump() | span | {"metric": describe_metric(parameter.metric)}


def _plain(answer: Answer) -> dict[str, Any]:
    """Its notices are HTML."""
    return answer.model_dump(mode="json", exclude={"matches", "trust", "schederr"}) | {
        "notices": list(map(prose, answer.notices)),
        "schederr": answer.schederr and _plain(answer.schederr),
    }
