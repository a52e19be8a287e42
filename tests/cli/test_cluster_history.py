"""`cluster --history` reads a history as the other commands do."""

HISTORY = (
    "id,submit,gpus,duration,state,user,cluster\n"
    "a,0,1,50,done,müller,east\nb,1,1,50,running,möller,east\nc,2,1,50,done,ann,west\n"
)


def test_it_takes_the_options_that_a_refusal_names_and_learns_from_ended_jobs_alone(cli, tmp_path):
    (path := tmp_path / "jobs.csv").write_text(HISTORY, encoding="cp1252")
    command = ("cluster", "main", "--gpus", 4, "--history", path)
    assert "--encoding" in cli(*command).err
    assert "--source-cluster" in cli(*command, "--encoding", "cp1252").err
    assert "Added 1 of" in cli(*command, "--encoding", "cp1252", "--source-cluster", "east").err
