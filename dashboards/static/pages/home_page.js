// The first page: from a dropped file to a running study, and the lists of what is stored.
import { getText, post, reporting, request } from "../common/api.js";
import { find } from "../common/dom.js";
import { formatNumber } from "../common/format.js";
import { formValues, handleCalls } from "../common/forms.js";
import { keepRefreshing, localizeTimes, replacePart } from "../common/refresh.js";

const MAX_NAME = 200;

let trace = null;

async function refreshLists() {
  replacePart(find("#lists"), await getText(`/pages/lists${location.search}`));
}

async function upload(file) {
  trace = file;
  const form = find("#upload");
  const body = new FormData();
  body.append("file", file);
  // Browsers percent-encode some characters of a file name.
  body.append("name", [...file.name].slice(0, MAX_NAME).join(""));
  for (const [name, value] of Object.entries(formValues(form))) {
    for (const item of [value].flat()) body.append(name, item);
  }
  find("#read-again").disabled = false;
  find("#new-study").hidden = true;
  Object.assign(find("#reading"), { hidden: false, textContent: `Reading ${file.name}…` });
  const workload = await reporting(find("#upload-problem"), () => post("/v1/workloads", body));
  find("#reading").hidden = true;
  find("#read-options").open = !workload;
  if (workload) await Promise.all([offerStudy(workload.id), refreshLists()]);
}

async function offerStudy(workload) {
  const box = find("#new-study");
  await reporting(find("#problem"), async () => {
    box.innerHTML = await getText(`/pages/workloads/${workload}`);
    box.hidden = false;
    const gpus = find("[name=gpus]", box);
    gpus.oninput = () => showLoad(gpus);
    showLoad(gpus);
    gpus.focus({ preventScroll: true });
    box.scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
}

function showLoad(gpus) {
  const load = gpus.dataset.busyGpus / gpus.valueAsNumber;
  find("#load").textContent =
    Number.isFinite(load) && load > 0
      ? `These jobs would load it to ${formatNumber(100 * load)}%.`
      : "";
}

function acceptFiles() {
  const drop = find("#drop");
  const input = find("#trace");
  input.onchange = () => {
    if (input.files.length) upload(input.files[0]);
    // So that choosing the same file again, after mending it, counts as a change.
    input.value = "";
  };
  // The whole window takes the file, since a near miss would make the browser open it instead.
  const carriesTrace = (event) =>
    event.dataTransfer.types.includes("Files") && event.target.name !== "speedups";
  addEventListener("dragover", (event) => {
    if (!carriesTrace(event)) return;
    event.preventDefault();
    drop.classList.add("over");
  });
  addEventListener("dragleave", () => drop.classList.remove("over"));
  addEventListener("drop", (event) => {
    drop.classList.remove("over");
    if (!carriesTrace(event)) return;
    event.preventDefault();
    upload(event.dataTransfer.files[0]);
  });
  find("#upload").onsubmit = (event) => {
    event.preventDefault();
    if (trace) upload(trace);
  };
  find("#sample").onclick = () =>
    reporting(find("#upload-problem"), async () => {
      const sample = await request("GET", "/pages/sample.csv");
      await upload(new File([await sample.blob()], "sample.csv"));
    });
}

localizeTimes();
if (find("#upload")) acceptFiles();
find("#lists").onclick = ({ target }) => {
  if (target.dataset.workload) offerStudy(target.dataset.workload);
};
handleCalls((form, study) => (study ? location.assign(`/studies/${study.id}`) : refreshLists()));
keepRefreshing(2, refreshLists, () => find("#lists [data-active]"));
