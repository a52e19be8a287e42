// The first page: from a dropped file to a running study, and the lists of what is stored.
import { getText, request } from "../common/api.js";
import { button, fill, find } from "../common/dom.js";
import { handleCalls, leaveFor } from "../common/forms.js";
import { keepRefreshing, localizeTimes, refreshNow, replacePart } from "../common/refresh.js";
import { acceptDrops } from "../upload/drops.js";
import { Reader } from "../upload/reader.js";
import { StudyForm } from "../upload/study_form.js";

const SITES = ["site", "slurm", "kueue", "volcano", "kubernetes"];
const note = find("#placed");
// A token that can only read gets neither.
const form = note && new StudyForm();
const reader =
  note &&
  new Reader({
    busy: (isBusy) => form.hold(isBusy),
    async done(workload, source, signal) {
      fill(note);
      await form.offer(workload, source, signal);
      refreshNow(refresh);
    },
  });

let turn = 0;
let latestDrop = null;

async function refresh() {
  const asked = ++turn;
  const html = await getText(`/pages/lists${location.search}`);
  if (asked === turn) replacePart(find("#lists"), html);
  const deleted = await form?.closeIfDeleted();
  if (!deleted) return;
  const again = button("link", "Read it again, and keep what you typed.", () => reader.readAgain());
  fill(note, `The workload ${deleted} has been deleted. `, reader.hasFile && again);
}

/** Each file is tried as a history. The server says what the others hold, and they go there. */
async function takeFiles(files) {
  const drop = (latestDrop = {});
  const kinds = [];
  for (const file of files) {
    kinds.push(await reader.choose(file));
    if (drop !== latestDrop) return;
  }
  const holding = (...wanted) => files.filter((_, at) => wanted.includes(kinds[at]));
  const curves = holding("speedups").slice(-1);
  if (curves.length) await reader.takeCurves(curves[0]);
  const holds = SITES.find((kind) => kinds.includes(kind));
  // Nodes and priority classes are a part of either scheduler's dumps.
  const parts = ["kueue", "volcano"].includes(holds) ? [holds, "kubernetes"] : [holds];
  const site = holds ? holding(...parts).slice(holds === "site" ? -1 : 0) : [];
  if (holds) form.takeSite(site, holds);
  const used = [...holding("history"), ...site, ...curves];
  const unused = files.length > 1 ? files.filter((file) => !used.includes(file)) : [];
  const say = (some, words) =>
    some.length > 0 && `${words}: ${some.map(({ name }) => name).join(", ")}. `;
  const lacksHistory = curves.length ? !reader.hasFile : holds && !form.isShown;
  fill(
    note,
    say(site, "Taken as the site"),
    say(curves, "Taken as speed-up curves"),
    say(unused, "Not used"),
    lacksHistory && "Now drop the job history.",
  );
}

async function sample() {
  const response = await request("GET", "/pages/sample.csv");
  return new File([await response.blob()], "sample.csv");
}

function offerStored(workload) {
  fill(note);
  form.offer(workload, Number(workload), reader.putAway());
}

function offerStudies() {
  const input = find("#trace");
  input.onchange = () => {
    if (input.files.length) takeFiles([...input.files]);
    // So that choosing the same file again, after mending it, counts as a change.
    input.value = "";
  };
  acceptDrops(takeFiles);
  find("#sample").onclick = () => reader.choose(sample());
  find("#lists").onclick = ({ target }) => {
    if (target.dataset.workload) offerStored(target.dataset.workload);
  };
  const linked = new URLSearchParams(location.search).get("workload");
  if (/^\d+$/.test(linked)) offerStored(linked);
}

localizeTimes();
if (form) offerStudies();
handleCalls(
  (_, study, path) =>
    study ? leaveFor(`/studies/${study.id}${path === "/v1/reviews" ? "/review" : ""}`) : refresh(),
  (_, values) => values.workload && form.prepare(values),
);
// Somebody else may delete the workload of an open form.
keepRefreshing(2, refresh, () => find("#lists [data-active]") || form?.isShown);
