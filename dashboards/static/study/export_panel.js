// Exports of the chosen point: the options, the honest figures and the files.
import { reporting } from "../common/api.js";
import { download, element, fill, find, findAll, pressTab } from "../common/dom.js";
import { formValues } from "../common/forms.js";

export class ExportPanel {
  #point = null;
  #to = null;
  #latest = 0;
  #form = find("#export-options");
  #result = find("#export-result");

  constructor(source) {
    this.source = source;
    for (const tab of findAll("#export-tabs button")) tab.onclick = () => this.#open(tab.value);
    this.#form.onchange = () => this.#form.reportValidity() && this.#open(this.#to);
    this.#form.onsubmit = (event) => event.preventDefault();
    this.#result.onclick = ({ target }) => {
      if (target.dataset.file)
        download(target.dataset.file, find("pre", target.parentNode).textContent);
    };
  }

  show(point) {
    if (point.id === this.#point?.id) return;
    this.#point = point;
    this.#open(null);
  }

  async #open(to) {
    const turn = ++this.#latest;
    const zip = find("#export-zip");
    const problem = find("#export-problem");
    this.#to = to;
    zip.hidden = true;
    problem.textContent = "";
    pressTab(find("#export-tabs"), to);
    this.#offerOptions(to);
    fill(this.#result, to && element("p.muted.busy", {}, "Simulating, and writing the files…"));
    if (!to) return;

    const { id } = this.#point;
    const options = await this.#options();
    const refusal = element("p");
    const html = await reporting(refusal, () => this.source.export(id, to, options));
    if (turn !== this.#latest) return;
    problem.textContent = refusal.textContent;
    this.#result.innerHTML = html ?? "";
    zip.hidden = !html || !this.source.zip || to === "json";
    zip.onclick = () =>
      reporting(problem, async () => {
        download(`point-${id}-${to}.zip`, await this.source.zip(id, to, options));
      });
  }

  #offerOptions(to) {
    const fields = findAll("[data-for]", this.#form);
    for (const field of fields) {
      field.hidden = find("input", field).disabled = !field.dataset.for.split(" ").includes(to);
    }
    this.#form.hidden = fields.every((field) => field.hidden);
  }

  async #options() {
    const { volcano_conf: conf, ...options } = formValues(this.#form);
    if (conf) options.volcano_conf = await conf.text();
    return options;
  }
}
