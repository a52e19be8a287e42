// A study's results, on its page and in its report. All that they show is made from `view`, which
// only `change` alters. The two differ only in their `source`: {point(id), answer(address, signal),
// advice(address, signal), breakdown(id), export(id, to, options)}. The server's also has `isServer`
// and zip(id, to, options). A report's has `opening`, the view that it was made from.
import { addressOf, readView, writeAddress } from "./address.js";
import { Advice } from "./advice.js";
import { attempt, coalesced } from "../common/api.js";
import { showComparison } from "./comparison.js";
import { bringIntoView, find, findAll } from "../common/dom.js";
import { Front } from "./front.js";
import { FrontPlot } from "../plots/front_plot.js";
import { PointPanel } from "./point_panel.js";
import { showFailure } from "./widgets.js";
import { showPicks, showPoints } from "./point_tables.js";
import { Preference } from "./preference.js";
import { clickEnded } from "../common/press.js";

export class Study {
  front = null;
  isGrowing = false;
  /** Points in full, by id. Null for one that could not be had. */
  #points = new Map();
  /** The ids asked for since the last results. Older points stay in view until they come. */
  #fresh = new Set();
  /** Why points could not be had, by id. */
  #problems = new Map();
  #firstPoint = null;
  /** The point on show, which stays while the next answer is on its way. */
  #open = null;
  #wantsScroll = false;

  constructor(source) {
    this.source = source;
    this.view = this.#readAddress();
    this.plot = new FrontPlot(this);
    this.preference = new Preference(this);
    this.advice = new Advice(this);
    this.panel = new PointPanel(this);
    this.render = coalesced(async () => {
      await clickEnded();
      this.#show();
      // At most one drawing a frame, however fast a slider moves.
      await new Promise(requestAnimationFrame);
    });
    // A narrow plot is laid out otherwise.
    addEventListener("resize", () => this.front && this.render());
    addEventListener("popstate", () => this.replace(this.#readAddress()));
  }

  /** Take new results. `firstPoint`, if any, is open while nothing else is. */
  setFront(packed, firstPoint, isGrowing = false) {
    Object.assign(this, { front: new Front(packed), isGrowing });
    this.#firstPoint = firstPoint ?? null;
    this.#fresh.clear();
    this.preference.lookup.outdate();
    this.advice.lookup.outdate();
    this.change({});
  }

  change(changes) {
    if ("point" in changes || "compare" in changes) this.#forgetFailures();
    this.view = { ...this.view, ...changes };
    // A report with no address opens as it was made, so there an empty view needs one too.
    const needsOne = this.source.opening && addressOf(this.source.opening);
    writeAddress(addressOf(this.view) || (needsOne ? "query=" : ""));
    this.preference.follow();
    this.advice.follow();
    this.render();
  }

  replace(view) {
    this.preference.forgetParameters();
    this.change(view);
  }

  choose(id) {
    this.#wantsScroll = true;
    this.change({ point: id });
  }

  /** `key` is a point's id, or a baseline's name. */
  toggleCompared(key) {
    const { compare } = this.view;
    this.change({
      compare: compare.includes(key) ? compare.filter((other) => other !== key) : [...compare, key],
    });
  }

  /** An answer's points come without words. The front has them, and so has an opened point. */
  withWords(point) {
    return this.#points.get(point.id) ?? this.front.points.find(({ id }) => id === point.id) ?? point;
  }

  #readAddress() {
    const { opening } = this.source;
    const view = opening && !location.search ? opening : readView(location.search);
    if (opening) return { ...view, current: opening.current };
    const [, ...others] = findAll("#current option").map((option) => option.value);
    return { ...view, current: others.includes(view.current) ? view.current : null };
  }

  #forgetFailures() {
    for (const id of this.#problems.keys()) this.#fresh.delete(id);
    this.#problems.clear();
  }

  #openPoint() {
    const { view, preference, advice } = this;
    const byAdvice = preference.answer?.by_advice;
    if (view.point) return view.point;
    if (preference.lookup.isPending || (byAdvice && advice.lookup.isPending)) return this.#open;
    return preference.chosen ?? this.#firstPoint;
  }

  async #load(id) {
    this.#fresh.add(id);
    const [point, problem] = await attempt(() => this.source.point(id));
    this.#points.set(id, point ?? this.#points.get(id) ?? null);
    if (problem) this.#problems.set(id, problem);
    else this.#problems.delete(id);
    this.render();
  }

  /** An answer may have measured its point more closely than the search did. */
  #inFull(id) {
    const [point, best] = [this.#points.get(id), this.preference.usable?.best];
    return point && best?.id === id ? { ...point, ...best } : point;
  }

  #show() {
    const { front, preference, advice } = this;
    const hasResults = front.points.length > 0;
    find("#results").hidden = !hasResults;
    find("#no-results").hidden = hasResults;
    this.#open = this.#openPoint();
    const view = front.resolve({ ...this.view, point: this.#open });
    advice.show(view);
    if (!hasResults) return;
    const ids = [...new Set([view.point, ...view.compare, preference.chosen])].filter(
      Number.isInteger,
    );
    const wanted = preference.answer?.by_advice ? ids : ids.filter((id) => isInView(view, id));
    for (const id of wanted) if (!this.#fresh.has(id)) this.#load(id);
    const scene = {
      front,
      view,
      advice: advice.value,
      bounds: preference.region,
      matches: preference.matches,
      best: preference.usable?.best ?? this.#points.get(preference.chosen),
      marked: ids
        .filter((id) => isInView(view, id))
        .map((id) => this.#inFull(id))
        .filter(Boolean),
    };
    showPicks(this, scene);
    preference.show(scene);
    this.plot.show(scene);
    showPoints(this, scene);
    const compared = view.compare.map((key) => front.baseline(key) ?? this.#inFull(key));
    showComparison(this, scene, compared.filter(Boolean));
    const problem = wanted.map((id) => this.#problems.get(id)).find(Boolean);
    showFailure(find("#point-problem"), problem, () => this.change({ point: this.view.point }));
    if (view.point && !this.#points.has(view.point)) return;
    this.panel.show(scene, this.#inFull(view.point));
    if (this.#wantsScroll) bringIntoView(find("#point-summary"));
    this.#wantsScroll = false;
  }
}

const isInView = ({ point, compare }, id) => id === point || compare.includes(id);
