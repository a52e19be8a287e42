// A study's results, unpacked from dashboards/front_view.py, and what the view makes of them.
import { capitalized, formatValue } from "../common/format.js";
import { extent } from "../plots/plot.js";

// Past this ratio of the largest value to the least (or the median, if that is 0),
// a linear axis squashes the front.
const LOG_RATIO = 5;

export class Front {
  constructor(packed) {
    const names = packed.metrics.map((metric) => metric.name);
    const named = (row) => row && Object.fromEntries(names.map((name, at) => [name, row[at]]));
    const unpack = (item) => ({
      ...item,
      metrics: named(item.metrics),
      holdout: named(item.holdout),
    });
    this.metrics = new Map(packed.metrics.map((metric) => [metric.name, metric]));
    /** Whether each point is a change to a site, which its `change` gives in a phrase. */
    this.isOnSite = packed.on_site;
    this.objectives = packed.objectives;
    this.highlights = packed.highlights;
    this.warnings = packed.warnings;
    this.trust = packed.trust;
    this.points = packed.points.map(unpack);
    this.baselines = packed.baselines.map(unpack);
    /** The baseline that runs unless the view says otherwise, and one to fall back on. */
    this.today = packed.today;
    this.reference = packed.reference;
    this.others = packed.others.map((row) => ({ metrics: named(row) }));
    this.hasHoldout = this.points.some((point) => point.holdout);
  }

  label(name) {
    return capitalized(this.metrics.get(name).label);
  }

  format(name, value) {
    return formatValue(this.metrics.get(name).unit, value);
  }

  /** An item's value on the searched or held-out jobs, with a ~ if it comes from a sample. */
  figure(item, name, part = "metrics") {
    const value = item?.[part]?.[name];
    const isExact = (part === "metrics" ? item?.exact : item?.holdout_exact) !== false;
    const isSampled = value != null && !isExact && this.metrics.get(name).predicted;
    return (isSampled ? "~" : "") + this.format(name, value);
  }

  /** Negative if `a` is the better value. A missing value is the worst. */
  order(name, a, b) {
    if (a == null || b == null) return (a == null) - (b == null);
    return this.metrics.get(name).higher ? b - a : a - b;
  }

  baseline(name) {
    return this.baselines.find((one) => one.name === name);
  }

  /**
   * What a slider spans: the front's `values`, with the best of any point. It will also `reach`
   * the worst that the front or today has on either part, since a bound must hold on both.
   */
  span(name) {
    const order = (a, b) => this.order(name, a, b);
    const items = [...this.points, this.baseline(this.today)].filter(Boolean);
    const both = items.flatMap(({ metrics, holdout }) => [metrics[name], holdout?.[name]]);
    const reach = both.filter((value) => value != null).toSorted(order).at(-1);
    const best = this.values(name, [...this.points, ...this.others]).toSorted(order);
    return { values: [...best.slice(0, 1), ...this.values(name)], reach };
  }

  values(name, items = this.points) {
    return items.map((item) => item.metrics[name]).filter((value) => value != null);
  }

  suitsLog(name) {
    const values = this.values(name).toSorted((a, b) => a - b);
    if (!values.length || ["fraction", "count"].includes(this.metrics.get(name).unit)) return false;
    const [least, largest] = extent([...values, ...this.values(name, this.baselines)]);
    return largest > LOG_RATIO * (least || values[Math.floor(values.length / 2)]);
  }

  /** The view with each choice that is absent or unknown replaced by its default. */
  resolve(view) {
    const metric = (name, otherwise) => (this.metrics.has(name) ? name : otherwise);
    const x = metric(view.x, this.objectives[0]);
    const y = metric(
      view.y,
      this.objectives.find((name) => name !== x),
    );
    const third = this.objectives.find((name) => name !== x && name !== y) ?? "none";
    const isLog = (scale, name) => (scale ? scale === "log" : this.suitsLog(name));
    const today = view.current ?? this.today;
    const names = [view.baseline, today, this.reference, this.baselines[0]?.name];
    return {
      ...view,
      today,
      /** The one baseline that every figure on the page is held against. */
      against: names.map((name) => this.baseline(name)).find(Boolean),
      x,
      y,
      colour: view.colour === "none" ? "none" : metric(view.colour, third),
      xlog: isLog(view.xscale, x),
      ylog: isLog(view.yscale, y),
      plot: view.plot === "parallel" ? "parallel" : "pair",
      part: view.jobs === "held-out" && this.hasHoldout ? "holdout" : "metrics",
    };
  }
}
