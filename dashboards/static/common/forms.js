// Forms as JSON, and buttons that call the service.
import { reporting, request } from "./api.js";
import { find } from "./dom.js";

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

/**
 * Send each form that has `data-call="METHOD /path"` to the service, and give `done` the answer.
 * `{field}` in the path takes that field, and `data-confirm` asks first.
 * A refusal shows in the form's own alert, or else in `#problem`.
 */
export function handleCalls(done) {
  // A browser cannot point at a bad field that is folded away.
  addEventListener(
    "invalid",
    ({ target }) => target.closest("details")?.setAttribute("open", ""),
    true,
  );
  addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.call) return;
    event.preventDefault();
    if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm)))
      return;
    const [method, template] = form.dataset.call.split(" ");
    const values = formValues(form);
    const path = template.replace(/\{(\w+)\}/, (_, field) => encodeURIComponent(values[field]));
    delete values[/\{(\w+)\}/.exec(template)?.[1]];
    form.ariaBusy = "true";
    await reporting(find("[role=alert]", form) ?? find("#problem"), async () => {
      const response = await request(method, path, method === "DELETE" ? undefined : values);
      await done(form, response.status === 204 ? null : await response.json());
    }).finally(() => (form.ariaBusy = "false"));
  });
}
