// Exports of the chosen point: the options, the honest figures and the files.
import { Problem, attempt, reporting, showProblem } from "../common/api.js";
import { download, element, fill, find, findAll, pressTab } from "../common/dom.js";
import { formValues, readFiles } from "../common/forms.js";
import { labelOf } from "../common/messages.js";
import { clickEnded } from "../common/press.js";

export class ExportPanel {
  #point = null;
  #to = null;
  /** The latest request: what was asked as text, and a promise of whether its files are shown. */
  #latest = null;
  #form = find("#export-options");
  #result = find("#export-result");
  #problem = find("#export-problem");
  #zip = find("#export-zip");

  constructor(source) {
    this.source = source;
    for (const tab of findAll("#export-tabs button")) tab.onclick = () => this.#open(tab.value);
    this.#form.onchange = () => this.#update();
    this.#form.onsubmit = (event) => event.preventDefault();
    this.#zip.onclick = () => this.#downloadAll();
    this.#result.onclick = ({ target }) => target.dataset.file && this.#download(target);
  }

  show(point) {
    if (point.id === this.#point?.id) return;
    this.#point = point;
    this.#open(null);
  }

  #open(to) {
    this.#to = to;
    // Accepting one export's harm says nothing of the next one's.
    for (const force of findAll("[name=force]", this.#form)) force.checked = false;
    this.#latest = null;
    this.#zip.hidden = true;
    showProblem(this.#problem, null);
    pressTab(find("#export-tabs"), to);
    this.#offerOptions(to);
    fill(this.#result, to && element("p.muted.busy", {}, "Simulating, and writing the files…"));
    if (to) this.#update();
  }

  /** Bring the files in line with the form. Gives what they were made from, if they are shown. */
  async #update() {
    const [id, to] = [this.#point.id, this.#to];
    const [options, invalid] = await attempt(() => this.#options());
    if (id !== this.#point.id || to !== this.#to) return null;
    // A stale file is dropped as it is refused. Until that is said, the form only seems to be valid.
    if (this.#latest?.isRefused) return null;
    const asked = JSON.stringify(invalid?.message ?? options);
    if (this.#latest?.asked !== asked) {
      const turn = (this.#latest = { asked, isRefused: Boolean(invalid) });
      turn.isShown = this.#fetch(turn, () => {
        if (invalid) throw invalid;
        return this.source.export(id, to, options);
      });
    }
    return (await this.#latest.isShown) ? { id, to, options } : null;
  }

  /** The old files stay until the new ones come, so that nothing moves under the pointer. */
  async #fetch(turn, getHtml) {
    this.#result.ariaBusy = "true";
    const [html, problem] = await attempt(getHtml);
    // Pressing a button leaves a field, whose refusal would then move that button.
    await clickEnded();
    if (turn !== this.#latest) return false;
    showProblem(this.#problem, problem);
    this.#result.innerHTML = html ?? "";
    this.#result.ariaBusy = "false";
    this.#zip.hidden = !html || !this.source.zip || this.#to === "json";
    if (problem) this.#latest = null;
    return !problem;
  }

  async #download(clicked) {
    const buttons = () => findAll("[data-file]", this.#result);
    const place = buttons().indexOf(clicked);
    if (!(await this.#update())) return;
    // An option can change a file's name.
    const button =
      buttons().find(({ dataset }) => dataset.file === clicked.dataset.file) ?? buttons()[place];
    if (button) download(button.dataset.file, find("pre", button.parentNode).textContent);
  }

  async #downloadAll() {
    const made = await this.#update();
    if (!made) return;
    const { id, to, options } = made;
    await reporting(this.#problem, async () => {
      download(`point-${id}-${to}.zip`, await this.source.zip(id, to, options));
    });
  }

  #offerOptions(to) {
    const fields = findAll("[data-for]", this.#form);
    for (const field of fields) {
      field.hidden = find("[name]", field).disabled = !field.dataset.for.split(" ").includes(to);
    }
    this.#form.hidden = fields.every((field) => field.hidden);
  }

  async #options() {
    const invalid = find("[name]:invalid", this.#form);
    if (invalid) throw new Problem(`${labelOf(invalid)}: ${invalid.validationMessage}`);
    return readFiles(this.#form, formValues(this.#form));
  }
}
