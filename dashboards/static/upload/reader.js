// The chosen trace, and the options that it is read with. The options last as long as the file.
import { Problem, attempt, request, showProblem } from "../common/api.js";
import { button, element, fill, find, findAll } from "../common/dom.js";
import { counted } from "../common/format.js";
import { formValues, isReadable, requireReadable } from "../common/forms.js";
import { clearMessage, labelOf } from "../common/messages.js";
import { ColumnPicker } from "./column_picker.js";
import { putFiles } from "./drops.js";

const MAX_NAME = 200;

/** A chosen file, and how it was last read. */
class Choice {
  /** The options of its last reading. */
  used = {};
  /** Lets its next reading take the place of the stored one. */
  receipt = null;
  header = [];
  readAs = {};

  constructor(file) {
    this.file = file;
  }
}

export class Reader {
  #form = find("#upload");
  #problem = find("#upload-problem");
  #picker = new ColumnPicker(this.#form.elements.map);
  /** What the options in view belong to. */
  #choice = new Choice(null);
  /** The last one that was read well, which a failed upload must not cost. */
  #good = null;
  #turn = new AbortController();

  /** `listener` has busy(isBusy) and done(workload, source, signal). */
  constructor(listener) {
    this.listener = listener;
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      if (!find("#read-again").disabled) this.readAgain();
    };
    this.#form.onchange = () => this.#picker.follow();
    // Some browsers fill a form again after a reload, when its file is gone.
    this.#form.reset();
  }

  get hasFile() {
    return Boolean(this.#choice.file);
  }

  /**
   * `file` may be a promise. Whatever is chosen last wins, however slow the others are.
   * Gives what it holds, or "refused". A site or curves leave everything here as it was.
   */
  async choose(file) {
    const signal = this.#nextTurn();
    const [chosen, problem] = await attempt(() => file);
    const last = this.#choice.file;
    const isMended = chosen && chosen.name === last?.name && !(await isReadable(last));
    if (signal.aborted) return;
    if (problem) return showProblem(this.#problem, problem);
    if (!isMended) return this.#read(new Choice(chosen), this.#freshOptions());
    this.#choice.file = chosen;
    return this.readAgain();
  }

  readAgain() {
    return this.#read(this.#choice, formValues(this.#form));
  }

  /** Curves are for the file in view, or else for the next one. */
  async takeCurves(file) {
    putFiles(this.#form.elements.speedups, [file]);
    if (this.hasFile) await this.readAgain();
  }

  /** Turn to a stored workload. Gives a signal that is aborted when a file is chosen. */
  putAway() {
    this.#good = null;
    this.#turnTo(new Choice(null));
    clearMessage(this.#problem);
    return this.#nextTurn();
  }

  /** Stop waiting for the reading under way. Gives the signal of whatever comes next. */
  #nextTurn() {
    this.#turn.abort();
    this.#turn = new AbortController();
    this.#showBusy(null);
    return this.#turn.signal;
  }

  /** An option that was set since the last reading is meant for the next file. */
  #freshOptions() {
    const isFresh = ([name, value]) => {
      const used = this.#choice.used[name];
      return used instanceof File ? value !== used : `${value}` !== `${used}`;
    };
    return Object.fromEntries(Object.entries(formValues(this.#form)).filter(isFresh));
  }

  #turnTo(choice) {
    if (choice !== this.#choice) {
      const fresh = this.#freshOptions();
      for (const name of Object.keys(this.#choice.used))
        if (!(name in fresh)) clear(this.#form.elements[name]);
    }
    this.#choice = choice;
    this.#picker.show(choice.header, choice.readAs);
    this.#showOptions();
  }

  /** Back to the file that the study's form is about, with its options. */
  #goBack() {
    for (const control of findAll("[name]", this.#form)) clear(control);
    for (const [name, value] of Object.entries(this.#good.used))
      enter(this.#form.elements[name], value);
    this.#choice = this.#good;
    this.#turnTo(this.#good);
    clearMessage(this.#problem);
    find("#read-options").open = false;
    this.#nextTurn();
  }

  async #read(choice, options) {
    const signal = this.#nextTurn();
    this.#showBusy(choice.file);
    if (choice === this.#choice) clearMessage(this.#problem);
    const [stored, problem] = await attempt(() => this.#upload(choice, options, signal));
    if (signal.aborted) return;
    const { holds, header = [] } = problem?.document ?? {};
    if (holds && holds !== "config" && choice !== this.#choice) {
      this.#showBusy(null);
      return holds;
    }
    if (stored) ({ header: choice.header = [], read_as: choice.readAs = {} } = stored.summary);
    else if (header.length) [choice.header, choice.readAs] = [header, {}];
    if (!holds) {
      this.#turnTo(choice);
      choice.used = options;
      this.#showOptions();
      find("#read-options").open = problem?.document.status === 422;
    }
    if (stored) {
      this.#good = choice;
      clearMessage(this.#problem);
      await this.listener.done(stored.id, choice, signal);
    } else this.#showRefusal(choice, problem);
    if (!signal.aborted) this.#showBusy(null);
    return stored ? "history" : "refused";
  }

  #showRefusal(choice, problem) {
    showProblem(this.#problem, problem, () => this.readAgain());
    this.#problem.prepend(element("b", {}, `${choice.file.name} was not read. `));
    // `clusters` has the number of jobs of each, in a history of several.
    const { clusters, choices = clusters ?? {}, option = "source_clusters" } = problem.document;
    const offer = ([name, jobs]) => {
      const click = () => {
        this.#form.elements[option].value = name;
        this.readAgain();
      };
      return button("button", `Read ${name} (${counted(jobs, "job")})`, click);
    };
    const offers = Object.entries(choices).map(offer);
    if (problem.document.option) this.#form.elements[option].ariaInvalid = "true";
    if (this.#good && this.#good !== this.#choice)
      offers.push(button("button", `Go back to ${this.#good.file.name}`, () => this.#goBack()));
    if (offers.length) this.#problem.append(element("span.row", {}, offers));
    this.#problem.scrollIntoView({ block: "nearest" });
  }

  async #upload(choice, options, signal) {
    const { file } = choice;
    if (!(await isReadable(file))) {
      throw new Problem(
        `${file.name} has changed, and a browser reads a file only as it was when chosen. `,
        {},
        button("link", "Choose it again, with the same options.", () => find("#trace").click()),
      );
    }
    const body = new FormData();
    body.append("file", file);
    // Browsers percent-encode some characters of a file name.
    body.append("name", [...file.name].slice(0, MAX_NAME).join(""));
    body.append("reuse", true);
    body.append("replaces", choice.receipt ?? "");
    for (const [name, value] of Object.entries(options)) {
      if (value instanceof File) await requireReadable(this.#form.elements[name]);
      for (const item of [value].flat()) body.append(name, item);
    }
    const response = await request("POST", "/v1/workloads", body, signal);
    const stored = await response.json();
    if (!signal.aborted) choice.receipt = response.headers.get("X-Receipt");
    return stored;
  }

  /** `file` is the one that is being read, if any. */
  #showBusy(file) {
    find("#read-again").disabled = Boolean(file) || !this.hasFile;
    find("#reading").hidden = !file;
    find("#reading").textContent = file ? `Reading ${file.name}…` : "";
    this.listener.busy(Boolean(file));
  }

  #showOptions() {
    this.#picker.follow();
    const values = Object.entries(this.#choice.used).filter(([, value]) => value !== false);
    const pill = ([name, value]) => {
      const control = this.#form.elements[name];
      const words = control.selectedOptions?.[0]?.text ?? value.name ?? [value].flat().join(", ");
      const click = () => {
        clear(control);
        this.readAgain();
      };
      const label = labelOf(control);
      const remove = button("link", "×", click, { "aria-label": `Remove option ${name}` });
      const text = value === true ? label : `${label}: ${words}`;
      return element("span.option", {}, text, remove);
    };
    fill(find("#in-force"), values.length > 0 && ["Read with", values.map(pill)]);
  }
}

function clear(control) {
  if (control.type === "checkbox") control.checked = false;
  else control.value = "";
}

/** `value` is as `formValues` gave it. */
function enter(control, value) {
  if (value instanceof File) putFiles(control, [value]);
  else if (control.type === "checkbox") control.checked = value;
  else control.value = [value].flat().join(", ");
}
