// The page of a live cluster.
import { get } from "../common/api.js";
import { element, fill, find } from "../common/dom.js";
import { formatDuration } from "../common/format.js";
import { handleCalls } from "../common/forms.js";
import { drawAll } from "../plots/plot.js";
import { keepRefreshing, localizeTimes, replacePart } from "../common/refresh.js";

async function refresh() {
  const parts = await get(`/pages${location.pathname}${location.search}`);
  for (const [name, html] of Object.entries(parts)) {
    const box = find(`#${name}`);
    if (replacePart(box, html)) drawAll(box);
  }
}

function showQuote(quote) {
  const reading = (label, text) =>
    element("span", {}, element("small", {}, label), element("b", {}, text));
  const after = (seconds) => (seconds === null ? "–" : formatDuration(Math.round(seconds)));
  fill(
    find("#quoted"),
    element(
      "div.answer",
      {},
      element(
        "span.readings",
        {},
        reading("Finishes in", after(quote.predicted_jct)),
        reading("90% time", after(quote.p90_jct)),
        reading("Queue", quote.queue),
      ),
      element("p", {}, quote.waiting_for?.message ?? "It would start at once."),
    ),
  );
}

localizeTimes();
drawAll(document);
handleCalls((form, answer) => {
  if (!answer) return location.assign("/clusters");
  if (form.id === "retune") return location.assign(`/studies/${answer.id}`);
  return form.id === "quote" ? showQuote(answer) : refresh();
});
keepRefreshing(3, refresh);
