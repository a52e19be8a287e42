// The page of a live cluster, and that of one of its jobs.
import { Problem, get } from "../common/api.js";
import { element, fill, find, table } from "../common/dom.js";
import { formatDuration } from "../common/format.js";
import { handleCalls, leaveFor } from "../common/forms.js";
import { drawAll } from "../plots/plot.js";
import { keepRefreshing, localizeTimes, replacePart } from "../common/refresh.js";

async function refresh() {
  const parts = await get(`/pages${location.pathname}${location.search}`);
  // These come and go with a switch, or with the cluster's being private.
  if (["jobs", "switched"].some((name) => name in parts !== Boolean(find(`#${name}`)))) {
    return location.reload();
  }
  for (const [name, html] of Object.entries(parts)) {
    const box = find(`#${name}`);
    if (replacePart(box, html)) drawAll(box);
  }
}

function prepareQuote(form, values) {
  if (form.id !== "quote") return;
  fill(find("#quoted"));
  for (const [name, unit] of Object.entries({ widths: 1, time_limits: 3600 })) {
    const unreadable = values[name]?.find((text) => !(Number(text) > 0));
    if (unreadable) throw new Problem(`${unreadable} is not a number above 0. Write them like 2, 8.`);
    values[name] = values[name]?.map((text) => Number(text) * unit);
  }
}

function showQuote(quote) {
  const now = quote.predicted_finish - quote.predicted_jct;
  const span = (seconds) => (seconds >= 0.5 ? formatDuration(Math.round(seconds)) : "now");
  const reading = (label, text) =>
    element("span", {}, element("small", {}, label), element("b", {}, text));
  const cells = (tag, texts) => texts.map((text) => element(tag, {}, text));
  const row = (one) => {
    const limit = one.time_limit ? formatDuration(one.time_limit) : "–";
    const spans = [one.predicted_start - now, one.predicted_jct, one.p90_jct].map(span);
    return element("tr", {}, cells("td", [String(one.gpus), limit, ...spans]));
  };
  const where = find("#quote").dataset.queues > 1 ? `, in queue ${quote.queue}` : "";
  const headers = cells("th", ["GPUs", "Limit", "Starts", "Ends", "90%"]);
  fill(
    find("#quoted"),
    quote.notices.map((text) => element("p.note.warn", {}, text)),
    element(
      "div.answer",
      {},
      element(
        "span.readings",
        {},
        reading("Finishes in", span(quote.predicted_jct)),
        reading("90% time", span(quote.p90_jct)),
        reading("Starts", span(quote.predicted_start - now)),
      ),
      element("p", {}, quote.waiting_for?.message ?? `It would start at once${where}.`),
      quote.preemptible !== null && element("p", {}, quote.preemptible.message),
    ),
    element("p.caption", {}, find("#accuracy [data-width]")?.dataset.width ?? ""),
    quote.alternatives.length > 0 && table(headers, [quote, ...quote.alternatives].map(row)),
  );
}

localizeTimes();
drawAll(document);
handleCalls((form, answer) => {
  if (!answer) return leaveFor("/clusters");
  if (form.id === "retune") return leaveFor(`/studies/${answer.id}`);
  if (form.id === "switch") return leaveFor(location.pathname);
  return form.id === "quote" ? showQuote(answer) : refresh();
}, prepareQuote);
keepRefreshing(3, refresh);
