// A stored workload's backtest: its form, and the scores under it.
import { attempt, post, showProblem } from "../common/api.js";
import { fill, find } from "../common/dom.js";
import { handleCalls } from "../common/forms.js";
import { drawAll } from "../plots/plot.js";
import { acceptDrops } from "../upload/drops.js";
import { SitePicker } from "../upload/site_picker.js";

const [form, scores] = [find("#backtest"), find("#scores")];
const site = new SitePicker(form);

async function takeSite(files) {
  const body = new FormData();
  for (const file of files) body.append("files", file);
  const [holds, problem] = await attempt(() => post("/pages/sites/kind", body));
  if (problem) showProblem(find("#site-problem"), problem);
  else site.take(files, holds);
}

async function prepare(_, values) {
  fill(scores);
  await site.prepare(values);
  // With no site, one is fitted along the history.
  if (values.site === "fit") delete values.site;
  history.replaceState(null, "", location.pathname);
}

function show(_, { html }) {
  const { gpus } = form.elements;
  // An address cannot hold a site's files.
  if (!gpus.disabled) history.replaceState(null, "", `?gpus=${gpus.valueAsNumber}`);
  scores.innerHTML = html;
  drawAll(scores);
}

form.addEventListener("input", () => site.follow());
form.addEventListener("change", () => site.follow());
site.follow();
acceptDrops(takeSite);
handleCalls(show, prepare);
drawAll(scores);
