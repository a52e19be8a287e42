"""Holding a report's answers against the server's."""

from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from queuetune.usecases.fronts.query import query


def assert_same_answer(page, db):
    """Asks study 1 what the report's address asks. Gives the id of the point that both name."""
    page.evaluate("() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    address = dict(parse_qsl(urlsplit(page.url).query))
    params = {x.removeprefix("param."): address[x] for x in address if x.startswith("param.")}
    shown = page.locator("#answer")
    if "query" not in address:
        expect(shown).to_be_empty()
        return None
    served = query(db, 1, address["query"], params, limit=1)
    served = served.schederr or served
    if served.best is None:
        expect(shown).to_contain_text("Nearest:")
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
