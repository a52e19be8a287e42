"""Where a command can do without a history, the options for reading one need it."""

import pytest


@pytest.fixture
def commands(tmp_path):
    (site := tmp_path / "site.yaml").write_text("{version: 1, gpus: 4}")
    (config := tmp_path / "config.json").write_text('{"queues": [{"weight": 1}]}')
    return {
        "cluster": ("cluster", "main", "--gpus", 4),
        "site": ("site", "show", site),
        "export": ("export", config, "--to", "slurm", "--gpus", 4),
    }


@pytest.mark.parametrize(
    ("command", "option"), [("cluster", "--history"), ("site", "--trace"), ("export", "--trace")]
)
def test_they_are_refused_without_it(cli, commands, command, option):
    refusal = cli(*commands[command], "--first-jobs", 5, "--keep-running").err
    assert f"with --first-jobs and --keep-running. Add {option} FILE" in refusal


def test_an_option_that_also_serves_the_command_itself_needs_none(cli, commands, tmp_path):
    (curves := tmp_path / "curves.csv").write_text("model,gpus,speedup\nnet,1,1\nnet,2,1.5\n")
    assert "elastic mode" in cli(*commands["cluster"], "--speedups", curves).out
    exported = cli(*commands["export"], "--partition", "gpu", "--gpu-resource", "gpu")
    assert "Add --out DIR" in exported.out
