import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuetune.optimizer.preferences.evidence import Evidence, StoredFigures
from queuetune.optimizer.preferences.ranking import rank
from queuetune.optimizer.preferences.request import Query
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.optimizer.preferences.table import FigureTable, Row
from tests.support.studies import STARVING, figures

HOLDS, MISSES, STARVES = (
    figures(avg_jct=1, avg_prederr=1),
    figures(avg_jct=1, avg_prederr=9),
    figures(STARVING),
)


@pytest.mark.parametrize(
    ("held_out", "best", "measure_next"),
    [
        pytest.param({}, None, 100, id="nothing measured"),
        pytest.param({100: HOLDS}, 100, None, id="the leader holds"),
        pytest.param({300: HOLDS}, 300, 100, id="a much better rival"),
        pytest.param({100: MISSES, 200: HOLDS}, 100, None, id="the leader misses, yet leads"),
        pytest.param({100: STARVES, 201: HOLDS}, 201, 200, id="a slightly better rival"),
        pytest.param({100: STARVES}, None, 200, id="the leader starves"),
        pytest.param({100: STARVES, 300: MISSES}, 300, 200, id="the next is unknown"),
        pytest.param(dict.fromkeys((100, 200, 201), STARVES), None, 300, id="many starve"),
    ],
)
def test_which_match_is_measured_next(held_out, best, measure_next):
    evidence = Evidence(has_holdout=True).updated(
        StoredFigures(
            n,
            figures(avg_jct=n, avg_prederr=1).model_dump(),
            held_out[n].model_dump() if n in held_out else None,
        )
        for n in (100, 200, 201, 300, 400)
    )
    ranking = rank(resolve(Query(query="prederr <= 5%"), evidence), evidence)
    assert (ranking.best, ranking.measure_next) == (best, measure_next)


METRICS = st.dictionaries(st.sampled_from(["avg_jct", "queues"]), st.integers(0, 99))


@given(st.lists(st.dictionaries(st.integers(1, 9), METRICS), max_size=4))
def test_a_table_built_in_steps_holds_the_latest_figures(changes):
    built, latest = FigureTable(), {}
    for rows in changes:
        built = built.updated({id_: Row(row, True, True) for id_, row in rows.items()})
        latest |= rows
    assert built.ids.tolist() == sorted(latest)
    for metric in ("avg_jct", "queues"):
        expected = [latest[id_].get(metric, np.nan) for id_ in sorted(latest)]
        np.testing.assert_array_equal(built.column(metric), expected)
