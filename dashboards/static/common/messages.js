// Messages on a page. The server marks each flag, and the page puts its own control in its place.
import { button, element, fill, findAll } from "./dom.js";

/** A message that came as plain text, with what it has in backticks set as code. */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part));
}

/** Put a problem's words in `box`, and open and mark the controls that they are about. */
export function showMessage(box, { message, document: { html } }) {
  const words = element("span", {}, prose(message));
  if (html) words.innerHTML = html;
  fill(box, words);
  for (const control of [...nameFields(box), ...replaceFlags(box)]) {
    reveal(control);
    control.ariaInvalid = "true";
  }
}

export function clearMessage(box) {
  fill(box);
  box.classList.remove("over");
  for (const control of controlsFor(box)) control.ariaInvalid = null;
}

function nameFields(box) {
  return findAll("[data-field]", box).flatMap((mark) => {
    const control = controlFor(box, mark.dataset.field);
    if (control) mark.replaceWith(labelOf(control));
    return control ? [control] : [];
  });
}

/** Turn the flags in `box` into buttons, and give the controls that they stand for. */
export function replaceFlags(box) {
  return findAll("[data-flag]", box).flatMap((mark) => {
    const control = controlFor(box, mark.dataset.flag);
    if (control) mark.replaceWith(standIn(control, adviceFor(control, mark.dataset.value)));
    return control ? [control] : [];
  });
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
function adviceFor(control, value) {
  const option = [...(control.options ?? [])].find((one) => value && one.value === value);
  if (option?.disabled) return null;
  if (option) return { words: option.text, apply: () => (control.value = value) };
  if (control.name === "map" && value.includes("=")) {
    const apply = () => (control.value = [control.value, value].filter(Boolean).join(", "));
    return { words: value, apply: /(=COLUMN|:UNIT)$/.test(value) ? null : apply };
  }
  const isValue = value && control instanceof HTMLInputElement && control.type !== "checkbox";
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
