// What was read from a workload, and the options of a new study on it.
import { attempt, get, getText, showProblem } from "../common/api.js";
import { bringIntoView, find, findAll } from "../common/dom.js";
import { counted, formatDuration, formatNumber } from "../common/format.js";
import { formValues } from "../common/forms.js";
import { replaceFlags } from "../common/messages.js";
import { SitePicker } from "./site_picker.js";

export class StudyForm {
  #box = find("#new-study");
  #site = new SitePicker(this.#box, () => formValues(find("#upload")).gpu_resources ?? []);
  /** The controls that were edited, which outlive another reading of the same file. */
  #edited = new Map();
  /** What the workload in view came from. */
  #source = null;
  /** A site's files that were dropped when there was no form. */
  #early = null;

  constructor() {
    this.#box.oninput = this.#box.onchange = ({ target }) => {
      this.#edited.set(keyOf(target), target);
      this.#follow();
    };
  }

  get isShown() {
    return !this.#box.hidden;
  }

  get #form() {
    return find("form", this.#box);
  }

  /** While another file is read, the form stays, but nothing can be started from it. */
  hold(isHeld) {
    this.#box.inert = isHeld;
    this.#box.ariaBusy = isHeld;
  }

  /** What was typed stays if `source` is that of the form in view. */
  async offer(workload, source, signal) {
    const [html, problem] = await attempt(() => getText(`/pages/workloads/${workload}`));
    if (signal.aborted) return;
    const retry = () => signal.aborted || this.offer(workload, source, signal);
    showProblem(find("#problem"), problem, retry);
    if (problem) return find("#problem").scrollIntoView({ block: "nearest" });
    const isSame = source === this.#source;
    const wasOpen = isSame && find("#more-options").open;
    if (!isSame) this.#edited.clear();
    this.#source = source;
    this.#box.innerHTML = html;
    for (const control of findAll("[name]", this.#box)) this.#restore(control);
    find("#more-options").open = wasOpen;
    replaceFlags(find("#summary"));
    this.#follow();
    this.#box.hidden = false;
    if (this.#early) this.takeSite(...this.#early);
    else this.#site.read();
    this.hold(false);
    find("[name=gpus]", this.#box).focus({ preventScroll: true });
    bringIntoView(this.#box);
  }

  takeSite(files, holds) {
    this.#early = this.isShown ? null : [files, holds];
    if (this.isShown) this.#site.take(files, holds);
  }

  /** Close the form if its workload has been deleted, and then give that workload's name. */
  async closeIfDeleted() {
    if (!this.isShown) return null;
    const form = this.#form;
    const isStored = await get(`/pages/workloads/${form.elements.workload.value}/is-stored`);
    // Reading a file again takes back the earlier reading.
    if (isStored || form !== this.#form || this.#box.inert || !this.isShown) return null;
    this.#box.hidden = true;
    return form.dataset.name;
  }

  /** A study finds its own defaults for the two lists. */
  async prepare(values) {
    for (const name of ["objectives", "vary"]) {
      if (![...this.#edited.keys()].some((key) => key.startsWith(name))) delete values[name];
    }
    if (values.site === "none") delete values.vary;
    await this.#site.prepare(values);
  }

  #restore(control) {
    const edited = this.#edited.get(keyOf(control));
    if (!edited) return;
    const property = { checkbox: "checked", file: "files" }[control.type] ?? "value";
    control[property] = edited[property];
  }

  #follow() {
    const { gpus, site, target, mode } = this.#form.elements;
    // As in `optimize`, a scheduler's own pool or elastic jobs say that no site is wanted.
    const canFit = !target.value && mode.value !== "elastic";
    if (!this.#edited.has("site")) site.value = canFit ? site.dataset.usual : "none";
    this.#site.follow();
    target.options[0].text = site.value === "none" ? "Any (ideal WFQ)" : "The site’s own";
    find("#vary").hidden = site.value === "none";
    find("#starting").textContent =
      site.value === "fit" ? "Fitting the site, which can take a minute…" : "Starting…";
    const load = gpus.dataset.busyGpus / gpus.valueAsNumber;
    find("#load").textContent =
      Number.isFinite(load) && load > 0
        ? `These jobs would load it to ${formatNumber(100 * load)}%.`
        : "";
    this.#showBudget();
  }

  /** The usual budget holds only while neither of its bounds is given. */
  #showBudget() {
    const { evaluations, time_limit: seconds } = this.#form.elements;
    const isUsual = !evaluations.value && !seconds.value;
    for (const bound of [evaluations, seconds])
      bound.placeholder = isUsual ? bound.dataset.usual : "No limit";
    const budget = find("#budget");
    const limit = isUsual ? Number(budget.dataset.usual) : seconds.valueAsNumber;
    budget.textContent =
      limit > 0
        ? `It takes at most ${formatDuration(limit)}.`
        : `It has no time limit, and makes up to ${counted(Number(evaluations.value), "evaluation")}.`;
  }
}

const keyOf = ({ name, type, value }) => (type === "checkbox" ? `${name} ${value}` : name);
