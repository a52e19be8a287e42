// The first page: from a dropped file to a running study, and the lists of what is stored.
import { getText, reporting, request } from "../common/api.js";
import { find } from "../common/dom.js";
import { handleCalls, leaveFor } from "../common/forms.js";
import { keepRefreshing, localizeTimes, replacePart } from "../common/refresh.js";
import { Reader } from "../upload/reader.js";
import { StudyForm } from "../upload/study_form.js";

async function refreshLists() {
  replacePart(find("#lists"), await getText(`/pages/lists${location.search}`));
}

function offerStudies() {
  const form = new StudyForm();
  const reader = new Reader({
    start: (isSameFile) => form.hide(isSameFile),
    async done(workload, isSameFile, signal) {
      await form.offer(workload, isSameFile, signal);
      await reporting(find("#outage"), refreshLists);
    },
  });
  acceptFiles((file) => reader.choose(file));
  find("#lists").onclick = ({ target }) => {
    if (target.dataset.workload) form.offer(target.dataset.workload, false, reader.putAway());
  };
  return form;
}

async function sample() {
  const response = await request("GET", "/pages/sample.csv");
  return new File([await response.blob()], "sample.csv");
}

function acceptFiles(upload) {
  const drop = find("#drop");
  const input = find("#trace");
  input.onchange = () => {
    if (input.files.length) upload(input.files[0]);
    // So that choosing the same file again, after mending it, counts as a change.
    input.value = "";
  };
  // The whole window takes the file, since a near miss would make the browser open it instead.
  const carriesTrace = (event) =>
    event.dataTransfer.types.includes("Files") && event.target.type !== "file";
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
  find("#sample").onclick = () => upload(sample());
}

localizeTimes();
const studyForm = find("#upload") && offerStudies();
handleCalls(
  (form, study, path) =>
    study
      ? leaveFor(`/studies/${study.id}${path === "/v1/reviews" ? "/review" : ""}`)
      : refreshLists(),
  (form, values) => values.workload && studyForm.prepare(values),
);
keepRefreshing(2, refreshLists, () => find("#lists [data-active]"));
