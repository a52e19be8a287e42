// Forms as JSON, and buttons that call the service.
import { Problem, reporting, request } from "./api.js";
import { download, find } from "./dom.js";
import { reveal } from "./messages.js";

/** The fields that are filled in. Checkboxes with a `value` make a list, and others a flag. */
export function formValues(form) {
  const values = {};
  for (const field of form.elements) {
    if (!field.name || field.disabled || !field.value.trim()) continue;
    if (field.type === "checkbox" && field.hasAttribute("value")) {
      values[field.name] = [...(values[field.name] ?? []), ...(field.checked ? [field.value] : [])];
    } else if (field.type === "checkbox") values[field.name] = field.checked;
    else if (field.type === "number" || "number" in field.dataset)
      values[field.name] = Number(field.value) * (field.dataset.times ?? 1);
    else if ("list" in field.dataset)
      values[field.name] = field.value
        .split(",")
        .map((item) => item.trim())
        .filter(Boolean);
    else if (field.type === "file") values[field.name] = field.files[0];
    else values[field.name] = field.value.trim();
  }
  return values;
}

/** A browser refuses to read a file that has changed since it was chosen. */
export async function isReadable(file) {
  // An empty slice is read without a look at the disk.
  const read = (file.size ? file.slice(0, 1) : file).arrayBuffer();
  return read.then(
    () => true,
    () => false,
  );
}

export async function requireReadable(input) {
  const [file] = input.files;
  if (await isReadable(file)) return;
  // Otherwise choosing the same file would not count as a change.
  input.value = "";
  reveal(input);
  throw new Problem(`${file.name} has changed since you chose it. Choose it again.`);
}

/** Replace each file among a form's values by its text. */
export async function readFiles(form, values) {
  for (const [name, value] of Object.entries(values)) {
    if (!(value instanceof File)) continue;
    await requireReadable(form.elements[name]);
    values[name] = await textOf(value);
  }
  return values;
}

async function textOf(file) {
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Problem(`${file.name} is not UTF-8. Save it as UTF-8, and choose it again.`);
  }
}

/** Go to another page. This never ends, so a form stays busy for as long as it is in view. */
export function leaveFor(address) {
  location.assign(address);
  return new Promise((resolve) => addEventListener("pageshow", resolve, { once: true }));
}

/** Fetch what each download link names, since a browser keeps quiet about a refused one. */
export function handleDownloads() {
  addEventListener("click", async (event) => {
    const link = event.target.closest("a[download]:not([href^='blob:'])");
    if (!link) return;
    event.preventDefault();
    if (link.classList.contains("busy")) return;
    link.classList.add("busy");
    await reporting(find("#problem"), async () => {
      const view = "withView" in link.dataset ? location.search : "";
      const response = await request("GET", link.href + view);
      const [, name] = /filename="(.*)"/.exec(response.headers.get("Content-Disposition"));
      download(name, await response.blob());
    }).finally(() => link.classList.remove("busy"));
  });
}

/**
 * Send each form that has `data-call="METHOD /path"` to the service, and give `done` the form,
 * the answer and the path.
 * A button's own `data-call` goes first. `{field}` in the path takes that field, and
 * `data-confirm` asks first.
 * `prepare(form, values)` may change the values before they are sent.
 * A refusal shows in the form's own alert, or else in `#problem`.
 */
export function handleCalls(done, prepare = () => {}) {
  // A browser would leave the form for a file that is dropped beside its field.
  for (const type of ["dragover", "drop"])
    addEventListener(type, (event) => {
      if (event.dataTransfer?.types.includes("Files") && event.target.type !== "file")
        event.preventDefault();
    });
  addEventListener("invalid", ({ target }) => reveal(target), true);
  // The second half of a double click may land on whatever button took the first one's place.
  addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("[data-call] button")) event.preventDefault();
  });
  addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.call) return;
    event.preventDefault();
    if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm)))
      return;
    const call = event.submitter?.dataset.call ?? form.dataset.call;
    const [method, template] = call.split(" ");
    const values = formValues(form);
    const path = template.replace(/\{(\w+)\}/, (_, field) => encodeURIComponent(values[field]));
    delete values[/\{(\w+)\}/.exec(template)?.[1]];
    const alert = find("[role=alert]", form) ?? find("#problem");
    form.ariaBusy = "true";
    await reporting(alert, async () => {
      await prepare(form, values);
      await readFiles(form, values);
      const response = await request(method, path, method === "DELETE" ? undefined : values);
      await done(form, response.status === 204 ? null : await response.json(), path);
    }).finally(() => (form.ariaBusy = "false"));
    alert.scrollIntoView({ block: "nearest" });
  });
}
