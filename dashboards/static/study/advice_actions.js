// What the served page does with its advice: the brief, and what came of a change.
import { post, reporting, request } from "../common/api.js";
import { download, element, fill, find } from "../common/dom.js";
import { prose } from "../common/messages.js";

export function handleAdviceActions(study, id) {
  find("#brief").onclick = async ({ currentTarget: button }) => {
    if (button.classList.contains("busy")) return;
    study.preference.takeText();
    button.classList.add("busy");
    await reporting(find("#problem"), async () => {
      const response = await request("GET", `/studies/${id}/brief${location.search}`);
      download(`brief-${id}.html`, await response.blob());
    }).finally(() => button.classList.remove("busy"));
  };
  find("#follow-up").onsubmit = async (event) => {
    event.preventDefault();
    const { point, workload } = event.target.elements;
    const box = find("#follow-up-text");
    fill(box, element("p.muted.busy", {}, "Simulating those jobs…"));
    const body = { workload: Number(workload.value), current: study.view.current };
    const found = await reporting(find("#follow-up-problem"), () =>
      post(`/v1/configs/${Number(point.value)}/follow-up`, body),
    );
    const texts = found ? [...found.notices, found.headline] : [];
    fill(
      box,
      texts.map((text) => element("p.note", {}, prose(text))),
    );
  };
}
