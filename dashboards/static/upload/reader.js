// The chosen trace, and the options that it is read with. The options last as long as the file.
import { Problem, attempt, request, showProblem } from "../common/api.js";
import { button, element, fill, find } from "../common/dom.js";
import { counted } from "../common/format.js";
import { formValues, isReadable, requireReadable } from "../common/forms.js";
import { clearMessage, labelOf } from "../common/messages.js";
import { ColumnPicker } from "./column_picker.js";

const MAX_NAME = 200;

export class Reader {
  #form = find("#upload");
  #problem = find("#upload-problem");
  #picker = new ColumnPicker(this.#form.elements.map);
  #file = null;
  /** The options of the last reading. */
  #used = {};
  /** Lets the next reading of this file take the place of the stored one. */
  #receipt = null;
  #turn = new AbortController();

  /** `listener` has start(isSameFile) and done(workload, isSameFile, signal). */
  constructor(listener) {
    this.listener = listener;
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      if (this.#file && !find("#read-again").disabled) this.#read(true);
    };
    this.#form.onchange = () => this.#picker.follow();
    // Some browsers fill a form again after a reload, when its file is gone.
    this.#form.reset();
  }

  /** `file` may be a promise. Whatever is chosen last wins, however slow the others are. */
  async choose(file) {
    const signal = this.#nextTurn();
    const [chosen, problem] = await attempt(() => file);
    const isMended = chosen && chosen.name === this.#file?.name && !(await isReadable(this.#file));
    if (signal.aborted) return;
    if (problem) return showProblem(this.#problem, problem);
    if (!isMended) this.#forgetFile();
    this.#file = chosen;
    await this.#read(isMended);
  }

  /** Turn to a stored workload. Gives a signal that is aborted when a file is chosen. */
  putAway() {
    this.#forgetFile();
    this.#file = null;
    this.#showOptions();
    clearMessage(this.#problem);
    return this.#nextTurn();
  }

  /** Stop waiting for the reading under way. Gives the signal of whatever comes next. */
  #nextTurn() {
    this.#turn.abort();
    this.#turn = new AbortController();
    this.#showBusy(false);
    return this.#turn.signal;
  }

  /** An option that was set since the last reading is meant for the next file, and stays. */
  #forgetFile() {
    const values = formValues(this.#form);
    for (const [name, used] of Object.entries(this.#used)) {
      const isSame = used instanceof File ? values[name] === used : `${values[name]}` === `${used}`;
      if (isSame) clear(this.#form.elements[name]);
    }
    this.#used = {};
    this.#receipt = null;
    this.#picker.show([], {});
  }

  async #read(isSameFile) {
    const signal = this.#nextTurn();
    this.#used = formValues(this.#form);
    this.#showOptions();
    this.#showBusy(true);
    clearMessage(this.#problem);
    this.listener.start(isSameFile);
    const [stored, problem] = await attempt(() => this.#upload(signal));
    if (signal.aborted) return;
    this.#showBusy(false);
    if (problem) {
      if (problem.document.header?.length) this.#picker.show(problem.document.header, {});
      find("#read-options").open = true;
      showProblem(this.#problem, problem);
      return this.#offerClusters(problem.document.clusters ?? {});
    }
    const { header = [], read_as: readAs = {} } = stored.summary;
    this.#picker.show(header, readAs);
    find("#read-options").open = false;
    await this.listener.done(stored.id, isSameFile, signal);
  }

  /** `clusters` has the number of jobs of each, in a history of several. */
  #offerClusters(clusters) {
    const choice = ([name, jobs]) => {
      const click = () => {
        this.#form.elements.source_clusters.value = name;
        this.#read(true);
      };
      return button("button", `Read ${name} (${counted(jobs, "job")})`, click);
    };
    const choices = Object.entries(clusters).map(choice);
    if (choices.length) this.#problem.append(element("span.row", {}, choices));
  }

  async #upload(signal) {
    if (!(await isReadable(this.#file))) {
      throw new Problem(
        `${this.#file.name} has changed, and a browser reads a file only as it was when chosen. `,
        {},
        button("link", "Choose it again, with the same options.", () => find("#trace").click()),
      );
    }
    const body = new FormData();
    body.append("file", this.#file);
    // Browsers percent-encode some characters of a file name.
    body.append("name", [...this.#file.name].slice(0, MAX_NAME).join(""));
    body.append("reuse", true);
    body.append("replaces", this.#receipt ?? "");
    for (const [name, value] of Object.entries(this.#used)) {
      if (value instanceof File) await requireReadable(this.#form.elements[name]);
      for (const item of [value].flat()) body.append(name, item);
    }
    const response = await request("POST", "/v1/workloads", body, signal);
    const stored = await response.json();
    if (!signal.aborted) this.#receipt = response.headers.get("X-Receipt");
    return stored;
  }

  #showBusy(isBusy) {
    find("#read-again").disabled = isBusy || !this.#file;
    find("#reading").hidden = !isBusy;
    find("#reading").textContent = isBusy ? `Reading ${this.#file.name}…` : "";
  }

  #showOptions() {
    this.#picker.follow();
    const values = Object.entries(this.#used).filter(([, value]) => value !== false);
    const pill = ([name, value]) => {
      const control = this.#form.elements[name];
      const words = control.selectedOptions?.[0].text ?? value.name ?? [value].flat().join(", ");
      const click = () => {
        clear(control);
        this.#read(true);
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
