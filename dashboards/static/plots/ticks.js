// Axis ticks at values that people think in: 15m, 6h, 30d, and not 200k seconds.
import { DAY, HOUR, MINUTE, formatNumber, formatValue, rounded } from "../common/format.js";

const times = (span, counts) => counts.map((count) => count * span);
const CLOCK_STEPS = [
  ...[1, 2, 5, 10, 15, 30],
  ...times(MINUTE, [1, 2, 5, 10, 15, 30]),
  ...times(HOUR, [1, 2, 3, 6, 12]),
  DAY,
];
// From coarse to fine. A log axis takes the finest that fits.
const CLOCK_LADDERS = [
  [1, MINUTE, HOUR, ...times(DAY, [1, 30, 1000])],
  [1, 10, ...times(MINUTE, [1, 10]), ...times(HOUR, [1, 6]), ...times(DAY, [1, 7, 30, 200, 1000])],
  [
    ...[1, 3, 10, 30],
    ...times(MINUTE, [1, 3, 10, 30]),
    ...times(HOUR, [1, 3, 6, 12]),
    ...times(DAY, [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]),
  ],
  [
    ...[1, 2, 3, 5, 10, 15, 20, 30],
    ...times(MINUTE, [1, 2, 3, 5, 10, 15, 20, 30]),
    ...times(HOUR, [1, 2, 3, 4, 6, 8, 12, 18]),
    ...times(DAY, [1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 1000]),
  ],
];
const DECIMAL_LADDERS = [[1], [1, 3], [1, 2, 5]].map((digits) =>
  Array.from({ length: 19 }, (_, index) => times(10 ** (index - 6), digits)).flat(),
);

/**
 * At most about `most` ticks from `low` to `high`, as Plotly's `tickvals` and `ticktext`.
 * `floor` is where all smaller values are drawn, and its tick says so.
 */
export function humanTicks(unit, low, high, { log = false, floor = null, most = 7 } = {}) {
  const clock = unit === "seconds" || unit === "gpu_seconds";
  const values =
    (log && logTicks(clock, low, high, most)) || evenTicks(unit, clock, low, high, most);
  const tickvals = values.filter((value) => !log || value > 1.5 * floor);
  if (floor && floor >= low) tickvals.unshift(floor);
  const ticktext = tickvals.map((value) => (value === floor ? "≤" : "") + label(unit, value));
  return { tickmode: "array", tickvals, ticktext };
}

function logTicks(clock, low, high, most) {
  const ladders = (clock ? CLOCK_LADDERS : DECIMAL_LADDERS).map((ladder) =>
    ladder.filter((value) => value >= low && value <= high),
  );
  const ticks = ladders.findLast((ladder) => ladder.length <= most + 1) ?? ladders[0];
  return ticks.length >= 3 ? ticks : null;
}

function evenTicks(unit, clock, low, high, most) {
  if (!(high > low)) return [low];
  const least = (high - low) / most;
  let step = decimalStep(least);
  if (clock && least > 1) {
    step = CLOCK_STEPS.find((span) => span >= least) ?? DAY * decimalStep(least / DAY);
  }
  if (unit === "count") step = Math.max(step, 1);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length: count }, (_, index) => rounded((first + index) * step, 12));
}

function decimalStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((digit) => digit * power >= least);
}

function label(unit, value) {
  if (value === 0 && unit !== "percent") return "0";
  if (unit === "seconds" || unit === "gpu_seconds") return formatValue(unit, value);
  const number = Math.abs(value) >= 1000 ? formatNumber(value) : String(rounded(value, 6));
  return unit === "percent" ? `${number}%` : number;
}
