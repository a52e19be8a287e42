// The preference box. The view's text is the one record of the preference, and the sliders write it.
import { questionOf } from "./address.js";
import { describeAnswer } from "./answer.js";
import { meets, readQuery, termsOf, writeBound, writeQuery } from "./bounds.js";
import { fill, find, findAll, keepingFocus } from "../common/dom.js";
import { Lookup } from "./lookup.js";
import { loosening, showSliders } from "./sliders.js";
import { showFailure } from "./widgets.js";

// The server is asked once for the many steps of a drag.
const PAUSE_MS = 60;

export class Preference {
  #input = find("#query");
  /** The metric on which each parameter got its value. */
  #parameterMetrics = new Map();

  constructor(study) {
    const { source } = (this.study = study);
    this.lookup = new Lookup(source.answer, () => this.#arrived(), source.isServer ? PAUSE_MS : 0);
    // What is typed counts as soon as the field is left, so that no button acts on older text.
    this.#input.onchange = () => this.takeText();
    find("#query-form").onsubmit = (event) => {
      event.preventDefault();
      if (this.lookup.problem) this.lookup.outdate();
      this.#set(this.#input.value.trim(), study.view.params);
    };
    find("#clear-query").onclick = () => this.#set("", {});
    find("#reset-view")?.addEventListener("click", () => study.replace(source.opening));
    for (const example of findAll("#examples button")) {
      example.onclick = () => this.#set(example.textContent, {});
    }
  }

  get answer() {
    return this.lookup.value;
  }

  /** The answer to act on: that on schederr, where wrong estimates leave no match on prederr. */
  get usable() {
    return this.answer?.schederr ?? this.answer;
  }

  /** The id of the point that answers the preference, if any does. */
  get chosen() {
    const advice = this.study.advice.value;
    if (this.answer?.by_advice) return advice?.by_preference ? advice.point : null;
    return this.usable?.best?.id ?? null;
  }

  /** The bounds that every match meets. The plot follows a slider before its answer has come. */
  get region() {
    if (this.#isAhead) return this.#written.bounds;
    return this.answer?.all_required ? this.usable.bounds : [];
  }

  matches = (point) => {
    if (!this.#isAhead) return !this.answer || this.usable.front_matches.includes(point.id);
    const stored = this.region.filter(({ metric }) => this.study.front.metrics.has(metric));
    return point.feasible && stored.every((bound) => meets(point.metrics, bound));
  };

  /** A sentence, if the point is not known to meet the preference. */
  objectionTo(point) {
    const answer = this.usable;
    if (!answer || this.chosen === point.id) return null;
    const misses = `Point ${point.id} does not meet your preference.`;
    if (point.on_front && !answer.front_matches.includes(point.id)) return misses;
    if (answer.by_advice) return `The advice has not passed point ${point.id} on your bounds.`;
    if (point.on_front) return null;
    const fails = answer.all_required && !answer.bounds.every((one) => meets(point.metrics, one));
    return (!answer.best || fails) && misses;
  }

  takeText() {
    const text = this.#input.value.trim();
    if (text !== this.study.view.query) this.#set(text, this.study.view.params);
  }

  forgetParameters() {
    this.#parameterMetrics.clear();
  }

  follow() {
    const { view, front } = this.study;
    // A drawing must not overwrite what is half typed.
    if (this.#input.dataset.shown !== view.query)
      this.#input.dataset.shown = this.#input.value = view.query;
    this.lookup.want(view.query && front.points.length ? questionOf(view) : null);
    if (this.lookup.isPending) find("#answer").ariaBusy = "true";
  }

  show(scene) {
    const { answer, study, lookup } = this;
    const { source, view } = study;
    showSliders(find("#sliders"), this.#sliders(scene.front));
    const problem = lookup.isPending ? null : lookup.problem;
    showFailure(find("#query-problem"), problem, () => find("#query-form").requestSubmit());
    this.#input.setAttribute("aria-invalid", Boolean(problem));
    find("#examples").hidden = Boolean(answer) || !source.isServer;
    find("#clear-query").hidden = !view.query;
    if (source.opening)
      find("#reset-view").hidden =
        !source.opening.query || questionOf(view) === questionOf(source.opening);
    const box = find("#answer");
    keepingFocus(box, () => fill(box, answer && describeAnswer(study, scene, answer)));
    box.ariaBusy = String(lookup.isPending);
  }

  /** The view's bounds and goal, if its text is one that the sliders could have written. */
  get #written() {
    return readQuery(this.study.front.metrics, this.study.view.query, this.answer);
  }

  get #isAhead() {
    return this.lookup.isPending && Boolean(this.#written);
  }

  /** A new preference opens its own answer. With none, there is nothing to advise within. */
  #set(query, params) {
    this.#input.value = query;
    this.study.change({ query, point: null, ...(query ? { params } : { params: {}, advise: false }) });
  }

  /** The view gets the values that the answer used, so that a link holds them. */
  #arrived() {
    if (!this.answer) return this.study.change({});
    const [known, { parameters }] = [this.#parameterMetrics, this.answer];
    this.#parameterMetrics = new Map(parameters.map(({ name, metric }) => [name, metric.name]));
    // A value that was chosen for one metric means nothing on another, so ask again without it.
    const isCurrent = ({ name }) =>
      !known.has(name) || known.get(name) === this.#parameterMetrics.get(name);
    const kept = parameters.filter(isCurrent);
    const params = Object.fromEntries(kept.map(({ name, value }) => [name, value]));
    if (kept.length === parameters.length)
      this.lookup.alsoAnswers(questionOf({ ...this.study.view, params }));
    this.study.change({ params });
  }

  #sliders(front) {
    const { answer, study } = this;
    // A report cannot work out new advice.
    if (answer?.by_advice && !study.source.isServer) return [];
    if (answer && (answer.parameters.length || !answer.all_required))
      return answer.parameters.map((parameter) => this.#parameterSlider(front, parameter));
    // Without an answer, a slider starts the text afresh.
    const asked = answer ? { bounds: termsOf(answer), goal: answer.goal_term } : { bounds: [] };
    const { bounds, goal } = this.#written ?? asked;
    const names = new Set([...front.objectives, ...bounds.map((bound) => bound.metric)]);
    return [...names]
      .filter((name) => front.metrics.has(name))
      .map((name) => this.#boundSlider(front, front.metrics.get(name), bounds, goal));
  }

  #parameterSlider(front, { name, metric, value, low, high }) {
    const { view } = this.study;
    const isStored = front.metrics.has(metric.name);
    const { values, reach } = isStored ? front.span(metric.name) : { values: [] };
    return {
      key: `parameter ${name}`,
      label: `${name}, on ${metric.label}`,
      metric,
      values: [low, high, ...values],
      reach,
      log: isStored && front.suitsLog(metric.name),
      value: view.params[name] ?? value,
      move: (moved) => this.#set(view.query, { ...this.study.view.params, [name]: moved }),
    };
  }

  #boundSlider(front, metric, bounds, goal) {
    const op = loosening(metric);
    const at = bounds.findIndex((bound) => bound.metric === metric.name && bound.op[0] === op[0]);
    const move = (value) => {
      const terms = bounds.map(({ term }) => term);
      const own = value === null ? [] : [writeBound(metric, op, value)];
      this.#set(writeQuery(at < 0 ? [...terms, ...own] : terms.toSpliced(at, 1, ...own), goal), {});
    };
    return {
      key: metric.name,
      label: front.label(metric.name),
      metric,
      ...front.span(metric.name),
      log: front.suitsLog(metric.name),
      value: bounds[at]?.value ?? null,
      optional: true,
      move,
    };
  }
}
