// The top of a study's page and of its report: whether to change.
import { addressOf, questionOf } from "./address.js";
import { element, fill, find } from "../common/dom.js";
import { Lookup, SOON } from "./lookup.js";
import { showFailure } from "./widgets.js";

// Advice takes seconds of simulation, so it waits until a slider has come to rest.
const PAUSE_MS = 400;

export class Advice {
  #shown;

  constructor(study) {
    const { source } = (this.study = study);
    this.lookup = new Lookup(source.advice, () => study.change({}), source.isServer ? PAUSE_MS : 0);
    find("#advise")?.addEventListener("click", () => {
      study.preference.takeText();
      this.#retry({ advise: Boolean(study.view.query) });
    });
    find("#current")?.addEventListener("change", ({ target }) => {
      study.change({ current: target.selectedIndex ? target.value : null, baseline: null });
    });
    find("#advice-text").onclick = ({ target }) => {
      if (target.dataset.point) study.choose(Number(target.dataset.point));
    };
  }

  /** The advice for the view as it stands, once it has come. */
  get value() {
    return this.lookup.isPending ? null : this.lookup.value;
  }

  /** The part of the address that the advice depends on. */
  get address() {
    const { query, params, current } = this.study.view;
    return addressOf(this.#isAsked ? { query, params, current, advise: true } : { current });
  }

  get #isAsked() {
    const { view, preference } = this.study;
    return Boolean(view.query && (view.advise || preference.answer?.by_advice));
  }

  /** Advice on a study that still runs would be outdated before it was read. */
  get #isReady() {
    return !this.study.isGrowing && this.study.front.points.length > 0;
  }

  follow() {
    // The answer gives each parameter its value.
    const waits = this.#isAsked && this.study.preference.lookup.isPending;
    this.lookup.want(this.#isReady ? (waits ? SOON : this.address) : null);
    if (this.lookup.isPending) find("#advice-text").ariaBusy = "true";
  }

  show(view) {
    const { value, problem, isPending } = this.lookup;
    find("#advice").hidden = !this.#isReady;
    if (find("#current")) find("#current").value = view.today;
    showFailure(find("#advice-problem"), isPending ? null : problem, () => this.#retry({}));
    // The old advice stays, dimmed, until the new one comes, so that the page does not jump.
    const box = find("#advice-text");
    if (value?.html !== this.#shown) box.innerHTML = (this.#shown = value?.html) ?? "";
    box.ariaBusy = String(isPending);
    const busy = element("span.busy", {}, "Comparing with today…");
    fill(find("#advice-basis"), isPending ? busy : value && this.#basis(value));
    // Only a change can have been applied. What was typed there stays.
    const applied = find("#follow-up [name=point]");
    if (applied) applied.defaultValue = this.value?.point ?? "";
  }

  #basis({ reading, today, by_preference }) {
    const { view, source } = this.study;
    const said = `For “${reading}”, against ${today}. `;
    if (!by_preference) {
      const warning = element("b.left-out", {}, "It leaves out your preference below.");
      return [said, view.query && warning];
    }
    if (source.isServer) return [said, "It follows your preference below."];
    const hasMoved = questionOf(view) !== questionOf(source.opening);
    const warning = "In a report it does not follow the sliders.";
    return [said, hasMoved && element("b.left-out", {}, warning)];
  }

  #retry(changes) {
    if (this.lookup.problem) this.lookup.outdate();
    this.study.change(changes);
  }
}
