"""What the user docs of each release show still works, or the changelog says how to upgrade.

Each file in documented/ lists what its release's docs added. Its lists are words, apart by spaces:

    best.config      a field of a field; lists and mappings on the way are passed through
    --to=json|slurm  a flag or a field, with values that it may have
    best.$point      each word of the group `point`, here as a field of `best`

`takes` has keyword arguments or a request's fields, and `gives` a result's attributes or fields.
"""

import re
from pathlib import Path

import pytest
import yaml

from tests.compatibility import surface
from tests.support.server import serve_here

HERE = Path(__file__).parent
LISTS = {path.stem: yaml.safe_load(path.read_text()) for path in HERE.glob("documented/*.yaml")}
LATEST = max(LISTS, key=lambda version: [int(part) for part in version.split(".")])
CHANGELOG = (HERE.parents[1] / "CHANGELOG.md").read_text()
NOTHING_TO_DO = "–"


@pytest.fixture(scope="module")
def openapi(tmp_path_factory):
    with serve_here(tmp_path_factory.mktemp("documented") / "x.db") as api:
        return api.get("/openapi.json")


def expand(text, groups):
    for word in (text or "").split():
        prefix, is_group, name = word.partition("$")
        yield from (prefix + x for x in expand(groups[name], groups)) if is_group else [word]


def find_gone(listed, openapi):
    """Each name that is gone, with the entry that lists it."""

    def words(text):
        return list(expand(text, listed.get("groups")))

    def both(entry):
        assert set(entry or {}) <= {"takes", "gives"}
        return [words((entry or {}).get(side)) for side in ("takes", "gives")]

    lookups = {
        "python": lambda call, entry: surface.gone_from_python(call, *both(entry)),
        "commands": lambda usage, flags: surface.gone_from_commands(usage, words(flags)),
        "routes": lambda route, entry: surface.gone_from_routes(openapi, route, *both(entry)),
        "files": lambda model, fields: surface.gone_from_file(model, words(fields)),
    }
    plain_lookups = {"metrics": surface.gone_from_metrics, "variables": surface.gone_from_variables}
    assert set(listed) <= {"groups", *lookups, *plain_lookups}
    for section, look_up in lookups.items():
        for key, entry in listed.get(section, {}).items():
            yield from ((name, key) for name in look_up(key, entry))
    for section, look_up in plain_lookups.items():
        yield from ((name, section) for name in look_up(words(listed.get(section))))


def has_upgrade_step(name, changelog):
    """Whether a row since the latest listed release has it in backticks, and says what to do."""
    since = changelog.partition(f"\n## {LATEST}")[0]
    rows = [line for line in since.splitlines() if line.startswith("|")]
    steps = [row for row in rows if row.split("|")[-2].strip() != NOTHING_TO_DO]
    spans = [span for row in steps for span in re.findall(r"`([^`]+)`", row)]
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", span) for span in spans)


@pytest.mark.parametrize("release", sorted(LISTS))
def test_what_a_release_documented_still_works(release, openapi):
    gone = sorted(set(find_gone(LISTS[release], openapi)))
    broken = [f"{name} in {entry}" for name, entry in gone if not has_upgrade_step(name, CHANGELOG)]
    assert not broken, "Gone, with no upgrade step in CHANGELOG.md:\n" + "\n".join(broken)


@pytest.mark.parametrize(
    ("listed", "name"),
    [
        ("python: {optimise: }", "optimise"),
        ("python: {Workload.from_rows: }", "from_rows"),
        ("python: {'read_site(path, strict)': }", "read_site"),
        ("python: {'write_site(site)': }", "write_site"),
        ("python: {'Settings()': {takes: gpus cards}}", "cards"),
        ("python: {'query(db, study)': {gives: best.id best.score}}", "score"),
        ("commands: {site guess: }", "site guess"),
        ("commands: {show: }", "show"),
        ("commands: {show STUDY POINT: }", "show"),
        ("commands: {show STUDY: --point --rows}", "--rows"),
        ("commands: {export CONFIG: --to=slurm|lsf}", "lsf"),
        ("routes: {PATCH /v1/studies: }", "studies"),
        ("routes: {POST /v1/studies: {takes: gpus cards}}", "cards"),
        ("routes: {GET /v1/studies: {gives: items.id items.owner}}", "owner"),
        ("routes: {GET /v1/studies: {gives: items.state=done|paused}}", "paused"),
        ("{groups: {queue: weight share}, files: {Config: queues.$queue}}", "share"),
        ("metrics: avg_jct avg_joy", "avg_joy"),
        ("variables: QUEUETUNE_DB QUEUETUNE_COLOUR", "QUEUETUNE_COLOUR"),
    ],
)
def test_a_name_that_does_not_exist_is_found_out(listed, name, openapi):
    assert [gone for gone, _ in find_gone(yaml.safe_load(listed), openapi)] == [name]


@pytest.mark.parametrize(
    ("recent", "excused"),
    [
        ("| `show --rows` is gone | Use `--all` |", True),
        ("| Every row is shown | Leave out `--rows` |", True),
        ("| `--rows` is quicker | – |", False),
        ("| --rows is gone | Use `--all` |", False),
        ("| `--rows-out` is gone | Use `--csv` |", False),
        ("`--rows` is gone.", False),
    ],
)
def test_only_a_recent_upgrade_step_excuses_a_name(recent, excused):
    changelog = f"## Unreleased\n\n{recent}\n\n## {LATEST}\n\n| `--rows` is new | Add `--rows` |\n"
    assert has_upgrade_step("--rows", changelog) == excused
