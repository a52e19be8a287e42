from pathlib import Path

import pytest

import queuetune

EXAMPLES = Path(__file__).parents[2] / "examples"
SETTINGS = queuetune.Settings(gpus=32)


@pytest.fixture(scope="module")
def trace():
    return queuetune.read_trace(EXAMPLES / "jobs.csv")


def test_a_trace_stands_for_its_workload(trace, tmp_path):
    config = queuetune.Config(queues=[{"weight": 9, "max_size": 3600}, {"weight": 1}])
    exports = [queuetune.export(config, "kueue", SETTINGS, x) for x in (trace, trace.workload)]
    assert exports[0].files == exports[1].files
    assert "average JCT" in exports[0].files["README.md"]
    queuetune.write_trace(trace, tmp_path / "copy.csv")
    copy = queuetune.read_trace(tmp_path / "copy.csv")
    assert copy.workload.work.tolist() == trace.workload.work.tolist()


@pytest.mark.parametrize(
    ("slip", "remedy"),
    [
        (lambda _: queuetune.simulate("jobs.csv", SETTINGS, "easy"), "read_trace"),
        (lambda trace: queuetune.evaluate(trace, SETTINGS, "easy"), "use simulate"),
        (lambda trace: queuetune.compare(trace, SETTINGS, ["easy"]), "baselines="),
    ],
)
def test_a_likely_slip_gets_its_remedy(trace, slip, remedy):
    with pytest.raises(queuetune.InputError, match=remedy):
        slip(trace)


def test_a_sites_report_stands_for_the_site(tmp_path):
    report = queuetune.check_site(queuetune.Site(gpus=8))
    assert queuetune.Settings(site=report) == queuetune.Settings(site=report.site)
    assert queuetune.check_site(report) == report
    queuetune.write_site(report, tmp_path / "site.yaml")
    assert queuetune.read_site(tmp_path / "site.yaml") == report.site


def test_results_in_the_place_of_their_ids_are_refused_in_words(tmp_path):
    db, jobs = queuetune.Database(str(tmp_path / "db")), queuetune.generate("training", jobs=50)
    settings, options = queuetune.Settings(gpus=64), queuetune.SearchOptions(evaluations=10)
    front = queuetune.optimize(db, jobs, settings, options)
    for mistake, remedy in (
        (lambda: queuetune.advise(db, front), "front.study"),
        (lambda: queuetune.query(db, front), "front.study"),
        (lambda: queuetune.export_point(db, front.front[0], "volcano"), "point.id"),
        (lambda: queuetune.simulate(jobs, settings, front.front[0]), "point.config"),
        (lambda: queuetune.optimize(db, jobs, settings, options, warm_start=front), "front.study"),
        (lambda: queuetune.backtest(jobs, site="fit"), "fit_site"),
    ):
        with pytest.raises(queuetune.InputError, match=remedy):
            mistake()
