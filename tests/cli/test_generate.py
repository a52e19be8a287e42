def test_the_written_trace_and_curves_are_read_back(cli, tmp_path):
    trace, curves = tmp_path / "jobs.csv", tmp_path / "curves.csv"
    options = ("--jobs", 50, "--gpus", 16, "--limits", "--seed", 2)
    made = cli("generate", *options, "--out", trace, "--speedups-out", curves, "--json").json
    assert (made["jobs"], made["jobs_with_limits"]) == (50, 50)
    read = cli("inspect", trace, "--speedups", curves, "--gpus", 16, "--json").json
    assert read | {"header": [], "read_as": {}} == made
    assert cli("generate", *options).out == trace.read_text()


def test_a_mix_has_its_noise_column(cli):
    outcome = cli("generate", "--preset", "rare", "--p", 1, "--jobs", 1)
    header, row = outcome.out.splitlines()
    assert (header, row.split(",")[2]) == ("job_id,submit_time,gpus,duration,noise", "64")


def test_json_needs_a_file_for_the_trace(cli):
    outcome = cli("generate", "--json")
    assert (outcome.code, outcome.out) == (2, "")
    assert "--out" in outcome.err
