// The view of a study lives in the address, so that a link shares it.

const PARAMETER = "param.";

export function readView(text = location.search) {
  const search = new URLSearchParams(text);
  const ids = (name) => (search.get(name) ?? "").split(",").filter((id) => /^\d{1,15}$/.test(id));
  const params = [...search]
    .filter(([name, value]) => name.startsWith(PARAMETER) && Number.isFinite(Number(value)))
    .map(([name, value]) => [name.slice(PARAMETER.length), Number(value)]);
  return {
    plot: search.get("plot"),
    jobs: search.get("jobs"),
    x: search.get("x"),
    y: search.get("y"),
    colour: search.get("colour"),
    xscale: search.get("xscale"),
    yscale: search.get("yscale"),
    baseline: search.get("baseline"),
    query: search.get("query") ?? "",
    params: Object.fromEntries(params),
    point: ids("point").map(Number)[0] ?? null,
    compare: [...new Set(ids("compare").map(Number))],
  };
}

export function writeView({ params, ...view }) {
  const entries = [
    ...Object.entries(view).map(([name, value]) => [name, String(value ?? "")]),
    ...Object.entries(params).map(([name, value]) => [PARAMETER + name, String(value)]),
  ];
  const address = new URL(location.href);
  address.search = new URLSearchParams(entries.filter(([, value]) => value));
  try {
    history.replaceState(null, "", address);
  } catch {
    // A report in a sandboxed frame has no address of its own.
  }
}
