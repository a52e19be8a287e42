// The view of a study is its one state. It lives in the address, so that a link shares it, and the
// server makes the answer, the advice, the brief and the report from it. See usecases/fronts/view.py.

const PARAMETER = "param.";
const NUMBER = /^-?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/;
const ID = /^\d{1,15}$/;
const WORDS = [
  ...["current", "baseline"],
  ...["plot", "jobs", "x", "y", "colour", "xscale", "yscale", "sort", "rows"],
];

export function readView(text) {
  const given = new Map([...new URLSearchParams(text)].filter(([, value]) => value));
  const list = (name) => given.get(name)?.split(",").filter(Boolean) ?? [];
  const params = [...given]
    .filter(([name, value]) => name.startsWith(PARAMETER) && NUMBER.test(value))
    .map(([name, value]) => [name.slice(PARAMETER.length), Number(value)]);
  return {
    /** The preference: its bounds, as typed or as the sliders wrote them, and its goal. */
    query: given.get("query")?.trim() ?? "",
    params: Object.fromEntries(params),
    /** Whether the advice goes by that preference, and not by the study's own. */
    advise: given.get("advise") === "1",
    /** The point that was chosen. Without one, the preference's answer is open. */
    point: Number(list("point").find((id) => ID.test(id))) || null,
    /** Points by their ids, and baselines by their names. */
    compare: [...new Set(list("compare").map((one) => (ID.test(one) ? Number(one) : one)))],
    ...Object.fromEntries(WORDS.map((name) => [name, given.get(name) ?? null])),
  };
}

/** The query string of a view, or of some of its parts. */
export function addressOf({ params = {}, ...view }) {
  const text = (value) => (typeof value === "boolean" ? (value ? "1" : "") : String(value ?? ""));
  const entries = [
    ...Object.entries(view),
    ...Object.keys(params)
      .toSorted()
      .map((name) => [PARAMETER + name, params[name]]),
  ].map(([name, value]) => [name, text(value)]);
  return String(new URLSearchParams(entries.filter(([, value]) => value)));
}

/** The part of the address that an answer depends on. */
export const questionOf = ({ query, params, current }) => addressOf({ query, params, current });

export function writeAddress(search) {
  const address = new URL(location.href);
  address.search = search;
  try {
    history.replaceState(null, "", address);
  } catch {
    // A report in a sandboxed frame has no address of its own.
  }
}
