"""Holding a report's answers against the server's."""

from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from queuetune.usecases.fronts.query import query


def settled(page, *parts):
    """Waits until these parts are those of the view as it stands. Gives that view's address."""
    for part in parts or ("#answer", "#advice-text"):
        expect(page.locator(part)).to_have_attribute("aria-busy", "false")
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def params_of(address):
    return {x.removeprefix("param."): address[x] for x in address if x.startswith("param.")}


def assert_same_answer(page, db):
    """Asks study 1 what the report's address asks. Gives the id of the point that both name."""
    address = settled(page, "#answer")
    params = params_of(address)
    shown = page.locator("#answer")
    if "query" not in address:
        expect(shown).to_be_empty()
        return None
    served = query(db, 1, address["query"], params, limit=1)
    assert ("The same on schederr" in shown.text_content()) == bool(served.schederr)
    served = served.schederr or served
    if served.best is None:
        nearest = shown.locator(".nearest button").first
        expect(nearest).to_have_text(f"point {served.nearest[0].id}")
        for relaxation in served.relaxations:
            if len(relaxation.changes) == 1:
                expect(shown).to_contain_text(f"point {relaxation.point} would match")
        return None
    expect(shown).to_contain_text(f"{served.goal.direction} {served.goal.metric}")
    expect(shown.get_by_role("button").first).to_have_text(f"point {served.best.id}")
    expect(shown).to_contain_text("✓" if served.holds_out else "✗")
    return served.best.id


def slide_and_compare(page, db, rng, moves):
    """Moves sliders at random. Gives the ids that were named, and None if some move had none."""
    sliders, named = page.get_by_role("slider"), set()
    expect(sliders.first).to_be_visible()
    for _ in range(moves):
        slider = sliders.nth(int(rng.integers(sliders.count())))
        slider.fill(str(rng.choice([rng.integers(101), 0, 100], p=[0.7, 0.15, 0.15])))
        named.add(assert_same_answer(page, db))
    return named
