// Keeping the parts that the server renders up to date.
import { attempt, showProblem } from "./api.js";
import { find, findAll, keepingFocus } from "./dom.js";

const LOCAL_TIME = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
const shown = new WeakMap();

export function localizeTimes(root = document) {
  for (const time of findAll("time[datetime]", root)) {
    time.title = time.dateTime;
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, LOCAL_TIME);
  }
}

/** Put in HTML from our own templates, keeping the focus, open sections and scroll positions. */
export function replacePart(box, html) {
  if (shown.get(box) === html) return false;
  shown.set(box, html);
  const wasOpen = findAll("details", box).map((details) => details.open);
  const scrolled = findAll(".scroll", box).map((area) => area.scrollLeft);
  keepingFocus(box, () => {
    box.innerHTML = html;
    findAll("details", box).forEach(
      (details, index) => (details.open = wasOpen[index] ?? details.open),
    );
    findAll(".scroll", box).forEach((area, index) => (area.scrollLeft = scrolled[index] ?? 0));
  });
  localizeTimes(box);
  return true;
}

/** What is being deleted would answer a refresh with "not found". */
const isDeleting = () => find("form[data-call^=DELETE][aria-busy=true]");

/** Call `refresh` every few seconds, while the page is in view and `isWanted()`. */
export function keepRefreshing(seconds, refresh, isWanted = () => true) {
  async function tick() {
    if (!document.hidden && !isDeleting() && isWanted()) await refreshNow(refresh);
    setTimeout(tick, 1000 * seconds);
  }
  setTimeout(tick, 1000 * seconds);
}

let lastFailure;

/** A refresh that fails says so at the top of the page, until one succeeds. */
export async function refreshNow(refresh) {
  const box = find("#outage");
  const [, problem] = await attempt(refresh);
  // A screen reader would read the same words out again each time.
  if (box.hasChildNodes() && problem?.message === lastFailure) return;
  lastFailure = problem?.message;
  showProblem(box, problem, () => refreshNow(refresh));
}
