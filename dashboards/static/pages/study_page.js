// The served page of a study, which follows it while it runs.
import { get, getText, post, request } from "../common/api.js";
import { find, pageData } from "../common/dom.js";
import { handleCalls } from "../common/forms.js";
import { keepRefreshing, replacePart } from "../common/refresh.js";
import { Study } from "../study/study.js";

let { id, active, revision, front } = pageData();
const root = `/pages/studies/${id}`;

const study = new Study({
  readsText: true,
  point: (point) => get(`${root}/points/${point}`),
  answer: (query, params) => post(`${root}/answer`, { query, params }),
  breakdown: (point) => getText(`${root}/points/${point}/breakdown`),
  export: async (point, to, options) =>
    (await request("POST", `/pages/configs/${point}/exports/${to}`, options)).text(),
  zip: async (point, to, options) =>
    (await request("POST", `/v1/configs/${point}/export.zip`, { to, ...options })).blob(),
});

function show(results, isGrowing) {
  const balanced = results.highlights.find(({ kind }) => kind === "balanced");
  study.setFront(results, isGrowing ? null : balanced?.id);
}

async function refresh() {
  const status = await get(`${root}/status`);
  if (status.revision !== revision || status.active !== active) {
    show(await get(`${root}/front`), status.active);
  }
  ({ active, revision } = status);
  replacePart(find("#status"), status.html);
  replacePart(find("#no-results"), status.empty_html);
}

show(front, active);
handleCalls((form, answer) => {
  if (!answer) return location.assign("/");
  return refresh();
});
keepRefreshing(1, refresh, () => active);
