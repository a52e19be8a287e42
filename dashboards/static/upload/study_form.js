// What was read from a workload, and the options of a new study on it.
import { attempt, getText, post, showProblem } from "../common/api.js";
import { find, findAll } from "../common/dom.js";
import { formatNumber } from "../common/format.js";
import { requireReadable } from "../common/forms.js";
import { replaceFlags } from "../common/messages.js";

export class StudyForm {
  #box = find("#new-study");
  /** The controls that were edited, which outlive another reading of the same file. */
  #edited = new Map();

  constructor() {
    this.#box.oninput = this.#box.onchange = ({ target }) => {
      this.#edited.set(keyOf(target), target);
      this.#follow();
    };
  }

  hide(isSameFile) {
    if (!isSameFile) this.#edited.clear();
    this.#box.hidden = true;
  }

  async offer(workload, isSameFile, signal) {
    const [html, problem] = await attempt(() => getText(`/pages/workloads/${workload}`));
    if (signal.aborted) return;
    showProblem(find("#problem"), problem);
    if (problem) return find("#problem").scrollIntoView({ block: "nearest" });
    const wasOpen = isSameFile && find("form details", this.#box)?.open;
    if (!isSameFile) this.#edited.clear();
    this.#box.innerHTML = html;
    for (const control of findAll("[name]", this.#box)) this.#restore(control);
    find("form details", this.#box).open = wasOpen;
    replaceFlags(find("#summary"));
    this.#follow();
    this.#box.hidden = false;
    find("[name=gpus]", this.#box).focus({ preventScroll: true });
    this.#box.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  #restore(control) {
    const edited = this.#edited.get(keyOf(control));
    if (!edited) return;
    const property = { checkbox: "checked", file: "files" }[control.type] ?? "value";
    control[property] = edited[property];
  }

  #follow() {
    const { gpus, site, site_file: file, target, mode } = find("form", this.#box).elements;
    // A fitted site is a Slurm cluster, whose jobs keep their size.
    const canFit = ["", "slurm"].includes(target.value) && mode.value !== "elastic";
    if (!this.#edited.has("site")) site.value = canFit ? site.dataset.usual : "";
    gpus.disabled = site.value === "file";
    gpus.closest("label").hidden = gpus.disabled;
    file.closest("label").hidden = file.disabled = !gpus.disabled;
    find("#starting").textContent =
      site.value === "fit" ? "Fitting the site, which can take a minute…" : "Starting…";
    const load = gpus.dataset.busyGpus / gpus.valueAsNumber;
    find("#load").textContent =
      Number.isFinite(load) && load > 0
        ? `These jobs would load it to ${formatNumber(100 * load)}%.`
        : "";
  }
}

/** A study takes a site's rules, not its file. */
export async function readSiteFile(form, values) {
  if (values.site !== "file") return;
  await requireReadable(form.elements.site_file);
  const body = new FormData();
  body.append("file", values.site_file);
  values.site = (await post("/v1/sites/check", body)).site;
  delete values.site_file;
}

const keyOf = ({ name, type, value }) => (type === "checkbox" ? `${name} ${value}` : name);
