// The sliders of the preference box: one for each parameter, or else one for each bound.
import { readable } from "./bounds.js";
import { element, fill } from "../common/dom.js";
import { formatValue } from "../common/format.js";
import { Scale } from "../plots/scale.js";

const STOPS = 100;
// Of the track, for values beyond the front. They may be far off, and must not squash it.
const ROOM = 0.2;

export const loosening = (metric) => (metric.higher ? ">=" : "<=");

/**
 * Show sliders {key, label, metric, values, reach, log, value, optional, move(value)} in `box`.
 * The loose end of an optional slider is "any", which is null. Any other also takes a typed number.
 */
export function showSliders(box, sliders) {
  const keys = sliders.map((slider) => slider.key).join();
  // Replacing a slider would end a drag.
  if (box.dataset.keys !== keys) {
    box.dataset.keys = keys;
    const range = () => element("input", { type: "range", min: 0, max: STOPS });
    const field = () => element("input", { type: "number", step: "any" });
    const row = ({ label, optional }) => [
      ...[element("span", {}, label), element("output"), range()],
      ...(optional ? [] : [field()]),
    ];
    fill(
      box,
      sliders.map((slider) => element("label.slider", {}, row(slider))),
    );
  }
  sliders.forEach((slider, index) => update(box.children[index], slider));
}

/** A scale over `values`, whose loose end goes on to `reach`. */
function track(metric, values, reach, log) {
  const front = new Scale(metric, values, log);
  const end = metric.higher ? front.low : front.high;
  if (!(metric.higher ? reach < end : reach > end)) return front;
  const beyond = new Scale(metric, [end, reach], false);
  const [lower, upper, joint] = metric.higher ? [beyond, front, ROOM] : [front, beyond, 1 - ROOM];
  return {
    value: (at) => (at < joint ? lower.value(at / joint) : upper.value((at - joint) / (1 - joint))),
    fraction: (value) =>
      value < end ? joint * lower.fraction(value) : joint + (1 - joint) * upper.fraction(value),
  };
}

function update(row, { label, metric, values, reach, log, value, optional, move }) {
  const [, output, input, field] = row.children;
  const scale = track(metric, values, reach, log);
  const looseStop = metric.higher ? 0 : STOPS;
  const valueAt = (stop) =>
    optional && stop === looseStop ? null : readable(metric, scale.value(stop / STOPS));
  const sign = optional ? (metric.higher ? "≥ " : "≤ ") : "";
  const text = value === null ? "any" : sign + formatValue(metric.unit, value);
  // A thumb whose stop already gives this value stays, or the arrow keys could never leave it.
  if (valueAt(input.valueAsNumber) !== value) {
    input.value = value === null ? looseStop : STOPS * scale.fraction(value);
  }
  input.style.setProperty("--towards", metric.higher ? "to left" : "to right");
  input.style.setProperty("--at", `${metric.higher ? STOPS - input.value : input.value}%`);
  output.textContent = text;
  row.classList.toggle("set", value !== null);
  input.setAttribute("aria-label", label);
  input.setAttribute("aria-valuetext", text);
  input.oninput = () => move(valueAt(input.valueAsNumber));
  if (!field) return;
  field.setAttribute("aria-label", `Type ${label}`);
  // A drawing must not overwrite what is half typed.
  if (field.dataset.shown !== String(value)) field.dataset.shown = field.value = value;
  field.onchange = () => {
    if (Number.isFinite(field.valueAsNumber)) move(field.valueAsNumber);
  };
}
