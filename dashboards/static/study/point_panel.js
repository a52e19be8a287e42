// Everything about the chosen point.
import { attempt, coalesced } from "../common/api.js";
import { element, fill, find, findAll, pressTab } from "../common/dom.js";
import { ExportPanel } from "./export_panel.js";
import { capitalized } from "../common/format.js";
import { drawAll } from "../plots/plot.js";
import {
  highlightPills,
  limits,
  queues,
  rowHeader,
  ruledOutPill,
  showFailure,
  shownMetrics,
  verdictPill,
  verdicts,
} from "./widgets.js";

export class PointPanel {
  #point = null;
  #explained = null;
  #against = null;

  constructor(study) {
    this.study = study;
    this.exports = new ExportPanel(study.source);
    // Each breakdown is a simulation, so points that were passed over meanwhile are skipped.
    this.explain = coalesced(() => this.#explain());
    find("#compare-point").onclick = () => study.toggleCompared(this.#point.id);
    find("#breakdown").onclick = ({ target }) => {
      if (target.matches("[data-switch] button")) study.change({ baseline: target.value });
    };
    find("#against").onchange = ({ target }) => study.change({ baseline: target.value });
    // A jump inside the page is no step for Back to undo.
    find("#point-summary [href='#export']").onclick = (event) => {
      event.preventDefault();
      find("#export").focus({ preventScroll: true });
      find("#export").scrollIntoView();
    };
  }

  show(scene, point) {
    const { front, view, advice } = scene;
    find("#point").hidden = !point;
    if (!point) return;
    // A point of a running study gets its held-out verdict later.
    const isNew = ["id", "holdout_verdict"].some(
      (name) => JSON.stringify(point[name]) !== JSON.stringify(this.#point?.[name]),
    );
    this.#point = point;
    this.#against = view.against?.name;
    const isCompared = view.compare.includes(point.id);
    find("#compare-point").textContent = isCompared ? "Stop comparing" : "Compare";
    this.#offerBaselines(front);
    this.#showBaseline();
    fill(find("#export-miss"), this.study.preference.objectionTo(point));
    this.#showAdvised(advice?.point);
    fill(
      find("#point-tags"),
      highlightPills(scene, point.id),
      point.ruled_out && ruledOutPill(point.ruled_out),
      !point.on_front &&
        element(
          "span.pill",
          { title: "Another point is better on every objective, or advice made this one." },
          "Off the front",
        ),
    );
    const caption = element("p.caption", {}, caveats(point, advice?.candidate === point.id));
    fill(find("#point-figures"), figures(front, point, view.against), caption);
    if (!isNew) return;
    find("#run-live")?.setAttribute("href", `/clusters?point=${point.id}`);
    fill(find("#point-title"), `Point ${point.id}`);
    fill(
      find("#point-words"),
      limits(point),
      queues(point),
      element("p.muted", {}, point.rules.join(" ")),
      stability(point),
      asFile(point),
    );
    this.exports.show(point);
    this.explain();
  }

  /** The page opens on the best balance, which is seldom the advised point. */
  #showAdvised(id) {
    const note = find("#export-advised");
    note.hidden = !id || id === this.#point.id;
    note.textContent = note.hidden
      ? ""
      : `This exports point ${this.#point.id}, but the advice is point ${id}. ` +
        "For that one, press “Open it” in the advice.";
  }

  async #explain() {
    const { id } = this.#point;
    if (id === this.#explained) return;
    const box = find("#breakdown");
    // The old plots stay until the new ones come, so that the page does not jump.
    box.ariaBusy = "true";
    if (!box.children.length) fill(box, element("p.part.muted.busy", {}, "Simulating this point…"));
    showFailure(find("#breakdown-problem"), undefined);
    const [html, problem] = await attempt(() => this.study.source.breakdown(id));
    showFailure(find("#breakdown-problem"), problem, this.explain);
    this.#explained = html ? id : null;
    box.innerHTML = html ?? "";
    box.ariaBusy = "false";
    this.#showBaseline();
    drawAll(box);
  }

  #offerBaselines({ baselines }) {
    const select = find("#against");
    select.parentNode.hidden = !baselines.length;
    if (select.options.length !== baselines.length)
      fill(
        select,
        baselines.map(({ name }) => element("option", {}, name)),
      );
    select.value = this.#against;
  }

  #showBaseline() {
    const cases = findAll("#breakdown [data-case]");
    const offered = cases.map((one) => one.dataset.case);
    const wanted = [this.#against, offered[0]];
    const baseline = wanted.find((name) => offered.includes(name));
    if (!baseline) return;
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

/** Each figure of the point, beside that of one baseline on the same jobs. */
function figures(front, point, against) {
  const parts = [
    ["Searched jobs", "metrics", point.intervals, point.standard_errors],
    ["Held-out jobs", "holdout", point.holdout_intervals, point.holdout_standard_errors],
  ].filter(([, part]) => point[part]);
  const pair = (name, [, part, intervals, errors]) => {
    const doubt = errors[name]
      ? `± ${front.format(name, errors[name])}`
      : intervals[name]?.map((end) => front.format(name, end)).join(" to ");
    return [
      element("td.figure", {}, front.figure(point, name, part), doubt && element("small", {}, doubt)),
      against && element("td.figure.muted", {}, front.figure(against, name, part)),
    ];
  };
  const row = (first, cells) => element("tr", {}, first, parts.map(cells));
  const heading = (text, colspan = 1) => element("th", { colspan }, text);
  const head = [
    row(element("td"), ([title]) => heading(title, against ? 2 : 1)),
    row(element("td"), () => [heading("Point"), against && heading(against.name)]),
  ];
  const body = shownMetrics(front, [point]).map((name) =>
    row(rowHeader(front.label(name)), (part) => pair(name, part)),
  );
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, body));
  return element("div.scroll", {}, table);
}

function caveats(point, isAdvised) {
  return [
    Object.keys(point.intervals).length > 0 && "Ranges are 95% intervals. ",
    point.holdout && "The search never saw the held-out jobs. ",
    (!point.exact || point.holdout_exact === false) &&
      "Figures with a ~ come from a sample of the jobs, and ± is their standard error. ",
    point.target && `The point's figures follow the rules of ${capitalized(point.target)}. `,
    isAdvised && "These are from one replay. The advice gives the mean of several.",
  ];
}
