// The served page of a study, which follows whatever happens to the study.
import { attempt, get, getText, postText, request } from "../common/api.js";
import { element, fill, find, pageData } from "../common/dom.js";
import { handleCalls, handleDownloads, leaveFor } from "../common/forms.js";
import { keepRefreshing, replacePart } from "../common/refresh.js";
import { handleAdviceActions } from "../study/advice_actions.js";
import { Study } from "../study/study.js";

let { id, status, front } = pageData();
const root = `/pages/studies/${id}`;
const inView = (part) => async (address, signal) =>
  (await request("GET", `${root}/${part}?${address}`, undefined, signal)).json();

const study = new Study({
  isServer: true,
  point: (point) => get(`${root}/points/${point}`),
  answer: inView("answer"),
  advice: inView("advice"),
  breakdown: (point) => getText(`${root}/points/${point}/breakdown`),
  export: (point, to, options) => postText(`/pages/configs/${point}/exports/${to}`, options),
  zip: async (point, to, options) =>
    (await request("POST", `/v1/configs/${point}/export.zip`, { to, ...options })).blob(),
});

function show(results, isGrowing) {
  const balanced = results.highlights.find(({ kind }) => kind === "balanced");
  study.setFront(results, isGrowing ? null : (balanced ?? results.points[0])?.id, isGrowing);
}

async function refresh() {
  const [latest, problem] = await attempt(() => get(`${root}/status`));
  if (problem?.document.status === 404) return showDeleted();
  if (problem) throw problem;
  if (!status || latest.stamp === status.stamp) return;
  show(await get(`${root}/front`), latest.active);
  status = latest;
  replacePart(find("#status"), status.html);
  replacePart(find("#no-results"), status.empty_html);
}

function showDeleted() {
  status = null;
  const home = element("a", { href: "/" }, "All studies");
  const notice = element("section.card.empty", { role: "alert" });
  for (const part of find("main").children) part.style.display = "none";
  find("main").append(fill(notice, element("h2", {}, `Study ${id} has been deleted`), home));
}

show(front, status.active);
handleCalls((form, answer) => (answer ? refresh() : leaveFor("/")));
handleAdviceActions(study, id);
handleDownloads();
keepRefreshing(1, refresh, () => status?.active);
// Another tab, or a command, may extend or delete a study that has stopped.
keepRefreshing(3, refresh, () => status && !status.active);
