// Picks each field's column from the file's own header. The map's text stays the one record.
import { fill, find, findAll } from "../common/dom.js";

const ENTRY = /(\w+)=(.*?)(?=, ?\w+=|$)/g;

export class ColumnPicker {
  #box = find("#column-picker");
  #rows = findAll("[data-field]", this.#box);
  #header = [];

  constructor(map) {
    this.map = map;
    for (const row of this.#rows) row.onchange = () => this.#write(row);
  }

  /** `readAs` has the column and unit that the last reading took for each field. */
  show(header, readAs) {
    this.#header = header;
    this.readAs = readAs;
    this.#box.hidden = header.length === 0;
    for (const row of this.#rows) {
      const { field } = row.dataset;
      const found = field in readAs && !this.#entries().has(field);
      fill(
        find("select", row),
        new Option(found ? `Automatic (${readAs[field].column})` : "Automatic", "automatic"),
        header.map((name, index) => new Option(name, index)),
        new Option("None", "none"),
      );
    }
    this.follow();
  }

  /** Show what the text says. */
  follow() {
    const entries = this.#entries();
    for (const row of this.#rows) {
      const [column, unit] = findAll("select", row);
      const entry = entries.get(row.dataset.field);
      const units = [...(unit?.options ?? [])].map(({ value }) => value);
      const given = units.find((one) => one && entry?.endsWith(`:${one}`)) ?? "";
      const name = given ? entry.slice(0, -given.length - 1) : entry;
      if (entry === undefined) column.value = "automatic";
      else column.value = name ? this.#header.indexOf(name) : "none";
      if (unit) unit.value = given;
    }
  }

  #entries() {
    const text = this.map.value
      .replace(/--map +(?:'([^']*)'|"([^"]*)"|(\S+)) */g, "$1$2$3, ")
      .replace(/, $/, "");
    return new Map([...text.matchAll(ENTRY)].map(([, field, column]) => [field, column.trim()]));
  }

  #write(row) {
    const { field } = row.dataset;
    const [column, unit] = findAll("select", row);
    const entries = this.#entries();
    // A unit alone is meant for the column that was found.
    const name = this.#header[column.value] ?? (unit?.value && this.readAs[field]?.column);
    const wasAutomatic = !entries.has(field);
    entries.delete(field);
    if (column.value === "none") entries.set(field, "");
    else if (name && (column.value !== "automatic" || wasAutomatic))
      entries.set(field, unit?.value ? `${name}:${unit.value}` : name);
    this.map.value = [...entries].map((entry) => entry.join("=")).join(", ");
  }
}
