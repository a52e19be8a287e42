"""The page that `compare` writes."""

from playwright.sync_api import expect

from queuetune.dashboards.sweeps import comparison_page, describe_sweep, sweep_figure
from queuetune.simulator.analysis.evaluation import Evaluation, Verdict
from queuetune.simulator.experiments.comparison import Sweep, SweepStep
from queuetune.simulator.model.settings import Settings
from queuetune.traces import read_config, read_trace
from queuetune.usecases.compare import compare
from tests.dashboards.visitor import MARKUP, assert_fits, assert_markup_is_inert, trace
from tests.support.server import EXAMPLES


def step(cost, winner, **jcts):
    """A negative JCT stands for a run that diverges."""
    results = {
        name: Evaluation(
            metrics={"avg_jct": abs(jct)},
            verdict=Verdict(state="stable" if jct > 0 else "overload", feasible=jct > 0),
        )
        for name, jct in jcts.items()
    }
    return SweepStep(value=cost, results=results, winner=winner)


def test_a_sweep_says_and_marks_where_the_winner_changes():
    steps = [
        step(0, "srpt", srpt=1, easy=3),
        step(60, "srpt", srpt=2, easy=3),
        step(600, "easy", srpt=-2, easy=3),
        step(3600, None, srpt=-9, easy=-3),
    ]
    sweep = Sweep(factor="restart-cost", label="restart cost (seconds)", steps=steps)
    assert describe_sweep(sweep) == (
        "srpt wins from 0s to 1m; easy wins at 10m; no policy is stable at 1h."
    )
    assert describe_sweep(sweep.replace(steps=steps[:2])) == "srpt wins throughout."

    figure = sweep_figure(sweep, "avg_jct", {"srpt": {"color": "red"}, "easy": {"color": "blue"}})
    assert [line["marker"]["symbol"] for line in figure["data"]] == [
        ["star", "star", "x", "x"],
        ["circle", "circle", "star", "x"],
    ]
    bands = [shape for shape in figure["layout"]["shapes"] if "label" in shape]
    assert [(band["label"]["text"], band["x0"], band["x1"]) for band in bands] == [
        ("srpt", -0.5, 1.5),
        ("easy", 1.5, 2.5),
    ]


def test_the_page_plots_sweeps_and_waits_offline_and_keeps_names_as_text(visit, tmp_path):
    comparison = compare(
        read_trace(EXAMPLES / "sacct.txt"),
        Settings(gpus=32),
        {MARKUP: read_config(EXAMPLES / "config.json")},
        baselines=[],
        current="fcfs",
        sweeps={"load": [0.5, 0.9]},
    )
    assert comparison.sweeps[0].steps[-1].winner == MARKUP
    path = tmp_path / "what-if.html"
    path.write_text(comparison_page(comparison, MARKUP), "utf-8")

    page = visit(path.as_uri(), width=380, offline=True).page
    expect(page.locator("h1")).to_have_text(MARKUP)
    # In the sweep, but not beside the recorded waits: a candidate never ran.
    expect(page.locator(".legendtext").get_by_text(MARKUP, exact=True)).to_have_count(1)
    expect(page.locator(".shape-label-text").last).to_have_text(MARKUP)
    expect(page.locator(".sweeps .xtick")).to_have_text(["50%", "90%"])
    recorded = trace(page, "Recorded", "section .plot")
    assert recorded["x"][90] == float(f"{comparison.waits.recorded.percentiles[90]:.5g}")
    assert_markup_is_inert(page)
    assert_fits(page)
