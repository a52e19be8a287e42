"""Work out what a report's sliders answer, measuring the points that a query would."""

from collections.abc import Sequence
from typing import Any

from queuetune.optimizer.evaluation.tasks import Measure
from queuetune.optimizer.front import Point
from queuetune.optimizer.preferences.request import Query
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.optimizer.preferences.sheet import sheets_of
from queuetune.simulator.experiments import budgets
from queuetune.usecases.fronts.measuring import Inquiry, completed, lacks_figures
from queuetune.usecases.searching.studies import study_split


def slider_answers(
    inquiry: Inquiry, queries: Sequence[tuple[Query, Sequence[str]]]
) -> tuple[list[list[dict[str, Any]]], dict[int, Point]]:
    """The sheets of each query, given with its terms, and every point that they name."""
    stored, split = inquiry.evidence, study_split(inquiry.db, inquiry.study.id)
    by_query = [
        sheets_of(resolve(each, stored), stored, inquiry.study.objectives) for each, _ in queries
    ]
    sheets = [sheet for own in by_query for sheet in own]
    # Prices come from one point, so that what earlier questions have stored changes nothing.
    (typical,) = inquiry.points([stored.front[len(stored.front) // 2]])
    checking = split.parts[-1].run(typical.config, False).effort
    checking += budgets.measuring_overhead(len(split.whole))
    settling = Measure(typical.config, (), budgets.CLOSE * len(split.parts))(split).effort
    left = budgets.LONGEST
    for closely, loosened in ((False, False), (True, False), (False, True)):
        price = settling if closely else checking
        for sheet in sheets:
            while doubtful := sheet.in_doubt(inquiry.evidence, closely, loosened)[: left // price]:
                left -= price * len(doubtful)
                for point_id in doubtful:
                    inquiry.settle(point_id, sheet.read.metrics if closely else ())
    ids = dict.fromkeys(id_ for sheet in sheets for id_ in sheet.named(inquiry.evidence))
    points = {point.id: point for point in inquiry.points(list(ids))}
    for point in list(filter(lacks_figures, points.values()))[: left // settling]:
        points[point.id] = completed(inquiry.db, inquiry.study, point, keep=point.metrics)
    data = [
        [sheet.data(inquiry.evidence, terms) for sheet in own]
        for own, (_, terms) in zip(by_query, queries, strict=True)
    ]
    return data, points
