// What the source says to a part of the view. It follows the view, and holds no choice of its own.
import { attempt } from "../common/api.js";

/** For `want`: the address is not known yet. */
export const SOON = Symbol("soon");

export class Lookup {
  /** While `isPending`, these are still those of an earlier address. */
  value = null;
  problem = null;
  isPending = false;
  #address = null;
  #asking = null;
  #isOutdated = false;

  /** `load(address, signal)` gives the value. A change waits `pauseMs` for further changes. */
  constructor(load, arrived, pauseMs = 0) {
    Object.assign(this, { load, arrived, pauseMs });
  }

  /** Null wants nothing. */
  want(address) {
    const isNew = address !== this.#address;
    // A study that runs is outdated every second, and must still get an answer now and then.
    if (!isNew && (this.#asking || !this.#isOutdated)) return;
    this.#asking?.abort();
    this.#asking = null;
    this.#address = address;
    this.#isOutdated = false;
    this.isPending = address !== null && (isNew || this.isPending || !this.value);
    if (address === null) this.value = this.problem = null;
    else if (address !== SOON) this.#ask(address);
  }

  /** The next `want` asks again. */
  outdate() {
    this.#isOutdated = true;
  }

  /** The value is also that of this address. */
  alsoAnswers(address) {
    this.#address = address;
  }

  async #ask(address) {
    const { signal } = (this.#asking = new AbortController());
    await new Promise((resolve) => setTimeout(resolve, this.value ? this.pauseMs : 0));
    if (signal.aborted) return;
    const [value = null, problem = null] = await attempt(() => this.load(address, signal));
    if (signal.aborted) return;
    Object.assign(this, { value, problem, isPending: false });
    this.#asking = null;
    this.arrived();
  }
}
