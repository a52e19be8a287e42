// Building elements. Strings always become text nodes, so no name can become markup.

export const find = (selector, root = document) => root.querySelector(selector);
export const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];

/** `element("td.wrap", {title: "x"}, "text", child)`. Functions are event listeners. */
export function element(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (isShown(value)) made.setAttribute(name, value);
  }
  return fill(made, children);
}

/** `kind` is its classes, such as "link". */
export function button(kind, content, click, attributes = {}) {
  return element(`button.${kind}`, { type: "button", click, ...attributes }, content);
}

export function table(headers, rows) {
  const head = element("thead", {}, element("tr", {}, headers));
  return element("div.scroll", {}, element("table", {}, head, element("tbody", {}, rows)));
}

/** Replace the children. Lists are flattened; null, undefined and false are left out. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(isShown));
  return parent;
}

/** Redraw a part of the page, and give the focus back to the control with the same `data-key`. */
export function keepingFocus(parent, redraw) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  redraw();
  if (key)
    findAll("[data-key]", parent)
      .find((control) => control.dataset.key === key)
      ?.focus();
}

export function bringIntoView(part) {
  const isStill = matchMedia("(prefers-reduced-motion: reduce)").matches;
  part.scrollIntoView({ block: "nearest", behavior: isStill ? "instant" : "smooth" });
}

/** The JSON that the page was sent with. */
export const pageData = () => JSON.parse(find("#page-data").textContent);

export function download(name, content) {
  const address = URL.createObjectURL(new Blob([content]));
  element("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** Mark the one button of a `.tabs` group that has this value. */
export function pressTab(tabs, value) {
  for (const button of findAll("button", tabs)) {
    button.setAttribute("aria-pressed", button.value === value);
  }
}

const isShown = (value) => value !== null && value !== undefined && value !== false;
