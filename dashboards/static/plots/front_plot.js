// The plot of the front, and the controls around it.
import { element, fill, find, findAll, pressTab } from "../common/dom.js";
import { capitalized } from "../common/format.js";
import { pairFigure } from "./pair_figure.js";
import { parallelFigure } from "./parallel_figure.js";
import { draw } from "./plot.js";

const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export class FrontPlot {
  #box = find("#front-plot");
  #scene = null;
  #offered = "";
  #drawn = "";

  constructor(study) {
    this.study = study;
    for (const select of findAll("#axes select")) {
      // A new metric starts on the scale that suits it.
      const scale = select.name === "colour" ? {} : { [`${select.name}scale`]: null };
      select.onchange = () => {
        // The defaults of the other two depend on this one, so they are written down as they are.
        const { x, y, colour } = this.#scene.view;
        study.change({ x, y, colour, [select.name]: select.value, ...scale });
      };
    }
    for (const box of findAll("#axes input")) {
      box.onchange = () => study.change({ [box.name]: box.checked ? "log" : "linear" });
    }
    for (const name of ["plot", "jobs"]) {
      for (const tab of findAll(`#${name}-tabs button`)) {
        tab.onclick = () => study.change({ [name]: tab.value || null });
      }
    }
    this.#box.addEventListener("keydown", (event) => this.#step(event));
  }

  show(scene) {
    const isFirst = !this.#scene;
    const { front, view } = (this.#scene = scene);
    this.#offerMetrics(front);
    for (const select of findAll("#axes select")) select.value = view[select.name];
    find("#axes [name=xscale]").checked = view.xlog;
    find("#axes [name=yscale]").checked = view.ylog;
    find("#axes").hidden = view.plot !== "pair";
    find("#jobs-tabs").hidden = !front.hasHoldout;
    pressTab(find("#plot-tabs"), view.plot === "pair" ? "" : view.plot);
    pressTab(find("#jobs-tabs"), view.part === "holdout" ? "held-out" : "");

    const size = { width: this.#box.clientWidth, height: this.#box.clientHeight };
    const figure = (view.plot === "pair" ? pairFigure : parallelFigure)(scene, size);
    // Most changes of the view leave the plot as it is, and drawing it is what takes the time.
    const drawn = JSON.stringify([figure, size]);
    if (drawn !== this.#drawn) draw(this.#box, figure);
    this.#drawn = drawn;
    find("#plot-hint").textContent =
      view.plot === "pair"
        ? "Drag to zoom, and double-click to go back."
        : "Each line is a point, and up is better on every axis.";
    if (isFirst) this.#listen();
  }

  #listen() {
    const pointOf = (event) => event.points[0]?.customdata;
    this.#box.on("plotly_click", (event) => pointOf(event) && this.study.choose(pointOf(event)));
    this.#box.on("plotly_hover", (event) =>
      this.#box.classList.toggle("pointing", Boolean(pointOf(event))),
    );
    this.#box.on("plotly_unhover", () => this.#box.classList.remove("pointing"));
  }

  #offerMetrics(front) {
    const offered = [...front.metrics.keys()].join();
    if (offered === this.#offered) return;
    this.#offered = offered;
    const groups = Map.groupBy(front.metrics.values(), ({ name, group }) =>
      front.objectives.includes(name) ? "objectives" : group,
    );
    const option = ({ name }) => element("option", { value: name }, front.label(name));
    for (const select of findAll("#axes select")) {
      fill(
        select,
        select.name === "colour" && element("option", { value: "none" }, "None"),
        [...groups].map(([group, metrics]) =>
          element("optgroup", { label: capitalized(group) }, metrics.map(option)),
        ),
      );
    }
  }

  /** Arrow keys walk along the front, in the order of the horizontal axis. */
  #step(event) {
    if (!(event.key in STEPS) || !this.#scene) return;
    event.preventDefault();
    const { front, view } = this.#scene;
    const along = (point) => point[view.part]?.[view.x] ?? Infinity;
    const ids = front.points.toSorted((a, b) => along(a) - along(b)).map((point) => point.id);
    const next = ids[Math.max(0, ids.indexOf(view.point) + STEPS[event.key])];
    if (next) this.study.change({ point: next });
  }
}
