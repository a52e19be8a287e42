// A form's site. Its files are read as soon as they are chosen, and its rules are told in words.
import { Problem, attempt, post, showProblem } from "../common/api.js";
import { element, fill, find, findAll } from "../common/dom.js";
import { prose } from "../common/messages.js";
import { putFiles } from "./drops.js";

export class SitePicker {
  /** The reading of the site's files: a promise of [report] or [undefined, problem]. */
  #reading = null;

  /** `box` holds the form. `gpuResources()` gives further resources that count as GPUs. */
  constructor(box, gpuResources = () => []) {
    this.box = box;
    this.gpuResources = gpuResources;
    box.addEventListener("change", ({ target }) => {
      if (target.name.startsWith("site")) this.read();
    });
  }

  get #controls() {
    return find("[name=site]", this.box).form.elements;
  }

  /** Take dropped files. `holds` is what the server has found in them. */
  take(files, holds) {
    const { site, site_file: input } = this.#controls;
    const eitherOne = site.value === "volcano" ? "volcano" : "kueue";
    site.value = { site: "file", kubernetes: eitherOne }[holds] ?? holds;
    putFiles(input, site.value === "file" ? files.slice(-1) : files);
    site.dispatchEvent(new Event("input", { bubbles: true }));
    input.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** Show the controls that go with the choice. */
  follow() {
    const { gpus, site, site_file: file } = this.#controls;
    gpus.disabled = "route" in site.selectedOptions[0].dataset;
    gpus.closest("label").hidden = gpus.disabled;
    file.closest("label").hidden = file.disabled = !gpus.disabled;
    file.multiple = site.value !== "file";
    for (const help of findAll("[data-dump]", this.box))
      help.hidden = help.dataset.dump !== site.value;
  }

  async read() {
    const { site, site_file: input } = this.#controls;
    const { route, field } = site.selectedOptions[0].dataset;
    const [words, alert] = [find("#site-words"), find("#site-problem")];
    this.#reading = null;
    fill(words);
    showProblem(alert, null);
    if (!route || !input.files.length) return;
    const body = new FormData();
    if (site.value !== "file") body.append("scheduler", site.value);
    if (["kueue", "volcano"].includes(site.value))
      for (const name of this.gpuResources()) body.append("gpu_resources", name);
    for (const file of input.files) body.append(field, file);
    fill(words, element("li.busy", {}, "Reading the site…"));
    const reading = (this.#reading = attempt(() => post(route, body)));
    const [report, problem] = await reading;
    if (reading !== this.#reading) return;
    showProblem(alert, problem, () => this.read());
    // So that choosing the same file again, after mending it, counts as a change.
    if (problem && !problem.isOutage) input.value = "";
    const left = report?.not_modelled.map((text) => `Not modelled: ${text}`);
    const item = (text) => element("li", {}, prose(text));
    fill(words, report && [...report.description, ...left].map(item));
  }

  /** A request takes a site's rules, not its files. */
  async prepare(values) {
    if (!values.site_file) return;
    const [report, problem] = await this.#reading;
    if (problem?.isOutage) throw problem;
    if (problem) throw new Problem("The site could not be read. Choose its files again.");
    values.site = report.site;
    delete values.site_file;
  }
}
