"""A browser tab that remembers what went wrong in it, and ways to read its plots."""

from contextlib import contextmanager

from tests.support.waiting import wait_until

# Tags that a page, a script element, an attribute or Plotly would act on, if they were not text.
MARKUP = "</script><img src=x><b>bold</b>\"'%{x}&amp;"
PATIENCE_MS = 120_000


class Visitor:
    def __init__(self, context, origin):
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.origin = origin
        self.errors = []
        self.outside_requests = []
        self.page.on("console", self._note_message)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("dialog", lambda dialog: dialog.accept())
        context.on("request", self._note_request)

    def forgive(self, status):
        """Chromium logs each refused request as an error, even one that the page handles."""
        refusals = [error for error in self.errors if f"status of {status}" in error]
        assert refusals
        self.errors = [error for error in self.errors if error not in refusals]

    def _note_message(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def _note_request(self, request):
        is_own = request.url.startswith((self.origin, "data:", "blob:"))
        if not is_own:
            self.outside_requests.append(request.url)


def trace(page, name, plot="#front-plot"):
    """The data that Plotly holds under a name in the legend, once it is there."""
    found = "([plot, name]) => document.querySelector(plot)?.data?.find(t => t.name === name)"
    return page.wait_for_function(found, arg=[plot, name]).json_value()


def layout(page):
    return page.evaluate("document.querySelector('#front-plot').layout")


def hover_over(page, marker):
    """Plotly listens on a layer above its markers, so the mouse has to go there itself."""
    marker.evaluate("marker => marker.scrollIntoView({block: 'center'})")
    box = wait_until(marker.bounding_box)
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    return page.wait_for_selector(".hovertext").text_content()


def downloaded(page, button):
    with page.expect_download() as event:
        button.click()
    return event.value


def hold(page, address):
    """Keep the next request to an address waiting. Gives a function that waits for its route."""
    held = []
    page.route(address, lambda route: held.append(route), times=1)

    def route():
        wait_until(lambda: page.wait_for_timeout(10) or held)
        return held[0]

    return route


@contextmanager
def pressed(control, button="left"):
    """The mouse button is down on `control` for the length of the block."""
    control.hover()
    control.page.evaluate(
        """() => {
          const { arrayBuffer } = Response.prototype;
          window.answers = [];
          Response.prototype.arrayBuffer = async function () {
            const bytes = await arrayBuffer.call(this);
            answers.push(new TextDecoder().decode(bytes));
            return bytes;
          };
        }"""
    )
    control.page.mouse.down(button=button)
    yield
    control.page.mouse.up(button=button)


def until_answered(page, words):
    """While `pressed`: waits until an answer with these words has come, and could be drawn."""
    page.wait_for_function("words => answers.some((one) => one.includes(words))", arg=words)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def assert_markup_is_inert(page):
    assert page.locator("img").count() == 0
    assert page.locator("b, tspan").get_by_text("bold", exact=True).count() == 0


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def drop(page, files):
    """Let go of files, given as texts by their names, over no field."""
    page.evaluate(
        """(files) => {
          const dataTransfer = new DataTransfer();
          for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
          const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
          document.querySelector("h1").dispatchEvent(event);
        }""",
        [list(pair) for pair in files.items()],
    )
