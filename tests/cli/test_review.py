import queuetune
from tests.support import capped
from tests.support.months import recorded

FEW = ("--evaluations", 4, "--vary", "caps")


def test_from_a_bare_history_to_a_page_and_the_next_month(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    queuetune.write_trace(recorded(capped.slurm()), "march.csv")
    queuetune.write_site(capped.slurm(), "site.yaml")
    told = cli("review", "march.csv", "--site", "site.yaml", *FEW)
    assert "Why do people wait?" in told.out
    assert "Trying more nodes" in told.err
    (folder,) = tmp_path.glob("review-change-*")
    assert f"Wrote {folder.name}/" in told.err
    point = int(folder.name.rpartition("-")[2])

    raised = queuetune.get_point(queuetune.Database(), point).config.applied_to(capped.slurm())
    queuetune.write_trace(recorded(raised, 1), "april.csv")
    found = cli("review", "april.csv", "--installed", point, *FEW, "--json").json
    assert {"study", "explanation", "advice", "backtest", "follow_up"} <= found.keys()
    assert (found["follow_up"]["result"], found["since_last"]["name"]) == ("came", "march.csv")
    assert "Did the last change work?" in (tmp_path / "review.html").read_text()


def test_what_cannot_work_is_refused_before_the_search(cli, tmp_path, monkeypatch):
    queuetune.write_trace(capped.bursts(), history := tmp_path / "jobs.csv")
    monkeypatch.setenv("PATH", str(tmp_path))
    for arguments, cause in {
        (history, "--gpus", 16, "--out", tmp_path / "no" / "page.html"): "Cannot write",
        (history, "--gpus", 16, "--out", tmp_path): "Cannot write",
        (history, "--gpus", 16, "--history-span", "7d"): "is for `review slurm`",
        (history, "--installed", 7): "no stored configuration 7",
        (history,): "--gpus N",
        ("slurm",): "Cannot find scontrol",
    }.items():
        outcome = cli("review", *arguments)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert cli("studies", "--json").json["total"] == 0
