// Messages are worded for the command line. A page shows its own control in place of each flag.
import { button, fill, findAll } from "./dom.js";

const FLAG = /--([a-z][a-z-]*[a-z])(?: ('[^']*'|[^\s,;]*[^\s,;.]))?/g;
// What follows is another program's command, with flags of its own.
const COMMAND = /\brun: .*/s;

/** Put a message in `box`, and open and mark the controls that it, or `fields`, is about. */
export function showMessage(box, message, fields = []) {
  fill(box, message);
  const named = fields.map((field) => controlFor(box, field));
  for (const field of fields) {
    const control = controlFor(box, field);
    if (control) fill(box, box.textContent.replace(`${field}: `, `${labelOf(control)}: `));
  }
  for (const control of [...named, ...replaceFlags(box)].filter(Boolean)) {
    reveal(control);
    control.ariaInvalid = "true";
  }
}

export function clearMessage(box) {
  fill(box);
  for (const control of controlsFor(box)) control.ariaInvalid = null;
}

/** Turn the flags in the text of `box` into buttons, and give the controls that they stand for. */
export function replaceFlags(box) {
  const controls = [];
  const texts = [box, ...findAll(":not(code, pre, button)", box)]
    .flatMap((parent) => [...parent.childNodes])
    .filter((node) => node instanceof Text);
  for (const node of texts) {
    const text = node.data;
    const parts = [];
    let done = 0;
    for (const match of text.replace(COMMAND, "").matchAll(FLAG)) {
      const control = controlFor(box, match[1]);
      if (!control) continue;
      const advice = adviceFor(control, match[2]?.replace(/^'(.*)'$/, "$1"));
      parts.push(text.slice(done, match.index), standIn(control, advice));
      done = match.index + (advice ? match[0].length : match[1].length + 2);
      controls.push(control);
    }
    if (parts.length) node.replaceWith(...parts, text.slice(done));
  }
  return controls;
}

/** A browser cannot point at a field that is folded away. */
export function reveal(control) {
  for (let at = control.closest("details"); at; at = at.parentNode.closest("details")) {
    at.open = true;
  }
}

/** `data-controls` on the box, or around it, selects the forms that its messages are about. */
function controlsFor(box) {
  const selector = box.closest("[data-controls]")?.dataset.controls;
  const forms = selector ? findAll(selector) : [box.closest("form")];
  return forms.flatMap((form) => [...(form?.elements ?? [])]).filter((one) => one.name);
}

function controlFor(box, flagOrField) {
  const name = flagOrField.split(".")[0].replaceAll("-", "_");
  const isNamed = (control) => [name, `${name}s`].includes(control.name);
  return controlsFor(box).find((one) => isNamed(one) && !one.disabled && one.type !== "hidden");
}

export function labelOf(control) {
  const label = control.closest("fieldset")?.firstElementChild ?? control.closest("label");
  return (label?.querySelector("span") ?? label)?.textContent.trim() ?? control.ariaLabel;
}

/** The value that follows a flag, if the control can take it: its words, and how to enter it. */
function adviceFor(control, value = "") {
  const option = [...(control.options ?? [])].find((one) => value && one.value === value);
  if (option) return { words: option.text, apply: () => (control.value = value) };
  if (control.name === "map" && value.includes("=")) {
    const apply = () => (control.value = [control.value, value].filter(Boolean).join(", "));
    return { words: value, apply: value.endsWith("=COLUMN") ? null : apply };
  }
  const isValue = control.type !== "checkbox" && /^\d/.test(value);
  return isValue ? { words: value, apply: () => (control.value = value) } : null;
}

function standIn(control, advice) {
  const click = () => {
    advice?.apply?.();
    if (advice?.apply) control.dispatchEvent(new Event("change", { bubbles: true }));
    reveal(control);
    control.focus();
  };
  const text = `“${labelOf(control)}${advice ? `: ${advice.words}` : ""}”`;
  return button("link", text, click);
}
