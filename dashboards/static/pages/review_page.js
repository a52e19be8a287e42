// A review on the dashboard: it follows the search, and then asks for the rest.
import { attempt, get, postText, reporting } from "../common/api.js";
import { element, fill, find, findAll, pageData } from "../common/dom.js";
import { handleDownloads } from "../common/forms.js";
import { keepRefreshing, refreshNow, replacePart } from "../common/refresh.js";

const { id } = pageData();
let isSearching = true;

async function follow() {
  const [study, problem] = await attempt(() => get(`/v1/studies/${id}`));
  if (problem?.document.status === 404) return showDeleted();
  if (problem) throw problem;
  if (!isSearching) return;
  const { state, progress, evaluations } = study;
  isSearching = state === "queued" || state === "running";
  if (!isSearching) return conclude();
  find("#doing").textContent =
    state === "queued" ? "Waiting for a worker…" : `Searching: ${evaluations} changes tried…`;
  find("progress").value = progress?.fraction ?? 0;
}

async function conclude() {
  find("#doing").textContent = "Testing the best change, more nodes and finish times…";
  find("progress").removeAttribute("value");
  showBusy(true);
  const review = () => postText(`/pages/studies/${id}/review`);
  const html = await reporting(find("#problem"), review, conclude);
  if (html) return replacePart(find("#review"), html);
  showBusy(false);
}

function showBusy(isBusy) {
  for (const part of findAll("#review [data-busy]")) part.hidden = !isBusy;
  find("#no-review").hidden = isBusy;
}

function showDeleted() {
  isSearching = false;
  const heading = element("h2", {}, `Study ${id} has been deleted`);
  const home = element("a", { href: "/" }, "All studies");
  fill(find("#review"), element("section.card.empty", { role: "alert" }, heading, home));
}

handleDownloads();
refreshNow(follow).then(() => keepRefreshing(1, follow, () => isSearching));
