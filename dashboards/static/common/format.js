// Numbers in human units. A test holds these equal to simulator/wording.py.

export const MINUTE = 60;
export const HOUR = 3600;
export const DAY = 86400;
const CLOCK_UNITS = [
  ["d", DAY],
  ["h", HOUR],
  ["m", MINUTE],
  ["s", 1],
];
const SIZE_UNITS = [
  ["days", DAY],
  ["hours", HOUR],
  ["minutes", MINUTE],
];

// Not Intl.NumberFormat, whose first use delays the page by a tenth of a second.
const grouped = (value) => value.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");

export const rounded = (value, digits = 3) => Number(value.toPrecision(digits));

export function formatNumber(value) {
  return Math.abs(value) >= 99.95 ? grouped(value) : String(rounded(value));
}

export function formatDuration(seconds) {
  if (seconds < 0) return `-${formatDuration(-seconds)}`;
  if (seconds < 59.95) return `${rounded(seconds)}s`;
  const index = CLOCK_UNITS.findIndex(([, span]) => seconds >= span - 0.5);
  const [[large, largeSpan], [small, smallSpan]] = CLOCK_UNITS.slice(index);
  const count = Math.round(seconds / smallSpan);
  const perLarge = largeSpan / smallSpan;
  const whole = grouped(Math.floor(count / perLarge)) + large;
  return count % perLarge ? `${whole} ${count % perLarge}${small}` : whole;
}

export function formatSize(gpuSeconds) {
  const [unit, span] = SIZE_UNITS.find(([, span]) => gpuSeconds >= 2 * span) ?? ["seconds", 1];
  return `${formatNumber(gpuSeconds / span)} GPU-${unit}`;
}

export function formatValue(unit, value) {
  if (value === null || value === undefined) return "–";
  if (unit === "seconds") return formatDuration(value);
  if (unit === "percent") return `${formatNumber(Number(value.toFixed(2)))}%`;
  if (unit === "gpu_seconds") return formatSize(value);
  if (unit === "fraction") return value.toFixed(3);
  return formatNumber(Number(value.toFixed(3)));
}

// Past this, a ratio says only that its base was next to nothing.
const LARGEST_RATIO = 100;

/** Such as `0.85×`, `2.5×` or `12×`. Past a hundredfold, either way, it has no digits. */
export function formatTimes(ratio) {
  if (ratio > LARGEST_RATIO) return `over ${LARGEST_RATIO}×`;
  if (ratio < 1 / LARGEST_RATIO) return `under ${1 / LARGEST_RATIO}×`;
  return `${ratio.toFixed(ratio < 1.995 ? 2 : ratio < 9.95 ? 1 : 0)}×`;
}

export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const counted = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
