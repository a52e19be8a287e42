// Where values sit along an axis or a slider.
import { extent } from "./plot.js";
import { humanTicks } from "./ticks.js";

// A log scale has no place for 0, and would waste its room on errors of no consequence.
// Values below a floor therefore sit at its low end.
const LEAST_PERCENT = 0.1;
const MAX_LOG_SPAN = 1e6;

export class Scale {
  constructor(metric, values, log) {
    const [least, most] = values.length ? extent(values) : [0, 1];
    this.unit = metric.unit;
    this.log = log && most > 0;
    this.high = most;
    this.low = least;
    if (this.log) {
      const floor = metric.unit === "percent" && most > 1 ? LEAST_PERCENT : most / MAX_LOG_SPAN;
      const [smallest] = extent(values.filter((value) => value >= floor));
      if (least < floor) this.low = Math.max(floor, 10 ** Math.floor(Math.log10(smallest / 2)));
    }
    this.floor = least < this.low ? this.low : null;
  }

  /** The value at which to draw `value`. */
  place(value) {
    return value == null ? null : Math.max(value, this.floor ?? value);
  }

  /** From 0 at the low end to 1 at the high end. */
  fraction(value) {
    const [low, high] = this.#ends();
    return (this.#flat(this.log ? Math.max(value, this.low) : value) - low) / (high - low);
  }

  value(fraction) {
    const [low, high] = this.#ends();
    const flat = low + fraction * (high - low);
    return this.log ? 10 ** flat : flat;
  }

  /** A Plotly axis with room around the ends. */
  axis(padding) {
    const [low, high] = this.#ends();
    const room = padding * (high - low);
    const range = [low - room, high + room];
    return { type: this.log ? "log" : "linear", range, unit: this.unit, floor: this.floor };
  }

  ticks(most) {
    return humanTicks(this.unit, this.low, this.high, { log: this.log, floor: this.floor, most });
  }

  #flat(value) {
    return this.log ? Math.log10(value) : value;
  }

  #ends() {
    const [low, high] = [this.#flat(this.low), this.#flat(this.high)];
    const room = high > low ? 0 : Math.abs(low) * 0.05 || 0.5;
    return [low - room, high + room];
  }
}
