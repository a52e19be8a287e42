import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.optimizer.archive import Archive
from queuetune.optimizer.findings import FoundPoint
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.pareto import added_hypervolume, hypervolume, lead, representatives
from queuetune.simulator.analysis.evaluation import Evaluation, Verdict
from queuetune.simulator.model.config import Config

OBJECTIVES = ("avg_jct", "avg_fairness")


def point(number, jct, fairness, queues=1, feasible=True):
    bounded = [{"weight": 1, "max_size": index + 1} for index in range(queues - 1)]
    config = Config.parse({"queues": [*bounded, {"weight": number + 1}]})
    metrics = {"avg_jct": jct, "avg_fairness": fairness}
    verdict = Verdict(state="stable" if feasible else "overload", feasible=feasible)
    figures = {name: value for name, value in metrics.items() if value is not None}
    return FoundPoint(
        number=number, config=config, evaluation=Evaluation(metrics=figures, verdict=verdict)
    )


def by_archive(points):
    archive = Archive(OBJECTIVES, points)
    return [archive.front_of_first(count) for count in range(len(points) + 1)][-1].tolist()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param([(20, 0.9), (10, 0.5), (20, 0.8)], [1, 0], id="higher fairness is better"),
        pytest.param([(10, 0.5, 3), (10, 0.5, 2), (10, 0.5, 2)], [1], id="fewest queues on a tie"),
        pytest.param([(1, 1, 1, False), (10, 0.5)], [1], id="unstable is out"),
        pytest.param([(1, 1, 1, False), (10, 0.5, 1, False)], [0], id="unless all are"),
        pytest.param([(None, 1), (10, 0.5)], [1], id="a missing figure"),
        pytest.param([], [], id="no points"),
    ],
)
def test_front(rows, expected):
    assert by_archive([point(number, *row) for number, row in enumerate(rows)]) == expected


def test_a_sampled_figure_must_win_by_more_than_its_error():
    exact, lucky = point(0, 100, 0.5), point(1, 98, 0.5)
    noisy = lucky.evaluation.replace(exact=False, standard_errors={"avg_jct": 5})
    assert by_archive([exact, lucky]) == [1]
    assert by_archive([exact, lucky.replace(evaluation=noisy)]) == [0]


def test_hypervolume_and_lead():
    points = np.array([[1.0, 3], [2, 1], [5, 0]])
    assert hypervolume(points, np.array([4.0, 4])) == 7
    assert added_hypervolume(np.array([1.5, 2]), points) == pytest.approx(0.5)
    assert lead(np.array([1.5, 2]), points) == 0.5
    assert lead(np.array([3.0, 3]), points) == -1


def test_representatives_start_with_the_extremes_and_skip_the_crowd():
    points = np.array([[0, 10], [0.1, 9.9], [0.2, 9.8], [4, 4], [10, 0]])
    assert representatives(points, 3).tolist() == [0, 4, 3]
    assert representatives(points, 3, chosen=[1]).tolist() == [0, 4]
    assert sorted(representatives(points, 99)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objectives": "jct"}, "two to four"),
        ({"objectives": "jct,avg_jct"}, "listed twice"),
        ({"objectives": "jct,prederror"}, "Did you mean prederr"),
        ({"max_queues": 8, "min_share": 0.2}, "lower max_queues or min_share"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        SearchOptions.parse(options)


def test_default_limits_apply_only_without_a_budget():
    assert SearchOptions().budgeted().time_limit
    assert SearchOptions().budgeted().evaluations
    assert SearchOptions(evaluations=5).budgeted().time_limit is None
    assert SearchOptions(time_limit=5).budgeted().evaluations is None
