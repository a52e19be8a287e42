// Everything about the chosen point.
import { coalesced, reporting } from "../common/api.js";
import { element, fill, find, findAll, pressTab } from "../common/dom.js";
import { ExportPanel } from "./export_panel.js";
import { capitalized } from "../common/format.js";
import { drawAll } from "../plots/plot.js";
import {
  highlightPills,
  rowHeader,
  ruledOutPill,
  sentences,
  shareBar,
  shownMetrics,
  table,
  verdictPill,
  verdicts,
} from "./widgets.js";

export class PointPanel {
  #point = null;
  #explained = null;
  #baseline = null;

  constructor(study) {
    this.study = study;
    this.exports = new ExportPanel(study.source);
    // Each breakdown is a simulation, so points that were passed over meanwhile are skipped.
    this.explain = coalesced(() => this.#explain());
    find("#compare-point").onclick = () => study.toggleCompared(this.#point.id);
    find("#breakdown").onclick = ({ target }) => {
      if (target.matches("[data-switch] button")) this.#compareWith(target.value);
    };
  }

  show(front, point, compared) {
    find("#point").hidden = !point;
    if (!point) return;
    find("#compare-point").textContent = compared.includes(point.id) ? "Stop comparing" : "Compare";
    if (point === this.#point) return;
    this.#point = point;
    fill(find("#point-title"), `Point ${point.id}`);
    fill(
      find("#point-tags"),
      highlightPills(front, point.id),
      point.ruled_out && ruledOutPill(point.ruled_out),
      !point.on_front &&
        element(
          "span.pill",
          { title: "Another point is better on every objective." },
          "Behind the front",
        ),
    );
    fill(
      find("#point-words"),
      shareBar(point),
      sentences(point),
      element("p.muted", {}, point.rules.join(" ")),
      stability(point),
      asFile(point),
    );
    fill(find("#point-figures"), figures(front, point), element("p.caption", {}, caveats(point)));
    this.exports.show(point);
    this.explain();
  }

  async #explain() {
    const { id } = this.#point;
    if (id === this.#explained) return;
    const box = find("#breakdown");
    // The old plots stay until the new ones come, so that the page does not jump.
    box.ariaBusy = "true";
    if (!box.children.length) fill(box, element("p.part.muted.busy", {}, "Simulating this point…"));
    const html = await reporting(find("#breakdown-problem"), () => this.study.source.breakdown(id));
    this.#explained = html ? id : null;
    box.innerHTML = html ?? "";
    box.ariaBusy = "false";
    this.#compareWith(this.#baseline);
    drawAll(box);
  }

  #compareWith(baseline) {
    const cases = findAll("#breakdown [data-case]");
    if (!cases.some((one) => one.dataset.case === baseline)) return;
    this.#baseline = baseline;
    pressTab(find("#breakdown [data-switch]"), baseline);
    for (const one of cases) one.hidden = one.dataset.case !== baseline;
  }
}

function asFile({ config }) {
  const text = element("pre", { tabindex: 0 }, JSON.stringify(config, null, 2));
  return element("details", {}, element("summary", {}, "As a configuration file"), text);
}

function stability(point) {
  return verdicts(point).map(([label, verdict]) =>
    element("p.muted", {}, label, verdictPill(verdict), " ", verdict.message),
  );
}

function figures(front, point) {
  const cell = (name, value, aside) =>
    element("td.figure", {}, front.format(name, value), aside && element("small", {}, aside));
  const measured = (name, values, intervals, errors) =>
    cell(
      name,
      values[name],
      errors[name]
        ? `± ${front.format(name, errors[name])}`
        : intervals[name]?.map((end) => front.format(name, end)).join(" to "),
    );
  const row = (name) => {
    const best = front.bestBaseline(name);
    return element(
      "tr",
      {},
      rowHeader(front.label(name)),
      measured(name, point.metrics, point.intervals, point.standard_errors),
      point.holdout &&
        measured(name, point.holdout, point.holdout_intervals, point.holdout_standard_errors),
      cell(name, best?.metrics[name], best?.name),
    );
  };
  const headers = [
    "",
    point.holdout ? "Searched jobs" : "This point",
    point.holdout && "Held-out jobs",
    "Best baseline",
  ];
  return table(
    headers.filter((text) => text !== null).map((text) => element(text ? "th" : "td", {}, text)),
    shownMetrics(front, [point]).map(row),
  );
}

function caveats(point) {
  return [
    Object.keys(point.intervals).length > 0 && "Ranges are 95% intervals. ",
    point.holdout && "The search never saw the held-out jobs. ",
    (!point.exact || point.holdout_exact === false) &&
      "Prediction errors come from a sample of the jobs, and ± is their standard error. ",
    point.target && `All figures follow the rules of ${capitalized(point.target)}.`,
  ];
}
