// A review on the dashboard: it follows the search, and then asks for the rest.
import { get, postText, reporting } from "../common/api.js";
import { find, pageData } from "../common/dom.js";
import { handleDownloads } from "../common/forms.js";
import { keepRefreshing, replacePart } from "../common/refresh.js";

const { id } = pageData();
let isSearching = true;

async function follow() {
  const { state, progress, evaluations } = await get(`/v1/studies/${id}`);
  isSearching = state === "queued" || state === "running";
  if (!isSearching) return conclude();
  find("#doing").textContent =
    state === "queued" ? "Waiting for a worker…" : `Searching: ${evaluations} changes tried…`;
  find("progress").value = progress?.fraction ?? 0;
}

async function conclude() {
  find("#doing").textContent = "Testing the best change, more nodes and finish times…";
  find("progress").removeAttribute("value");
  const html = await reporting(find("#problem"), () => postText(`/pages/studies/${id}/review`));
  if (html) return replacePart(find("#review"), html);
  find("#doing").hidden = find("progress").hidden = true;
}

handleDownloads();
reporting(find("#outage"), follow).then(() => keepRefreshing(1, follow, () => isSearching));
