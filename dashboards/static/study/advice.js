// The top of a study's page: whether to change, the brief, and what came of a change.
import { attempt, post, postText, reporting, request, showProblem } from "../common/api.js";
import { download, element, fill, find } from "../common/dom.js";

export class Advice {
  #asking = null;
  #asked = null;

  constructor(study, id) {
    this.study = study;
    this.id = id;
    find("#advise").onclick = () => this.ask(study.view);
    find("#current")?.addEventListener("change", () => this.ask(study.view));
    find("#brief").onclick = () => this.#download();
    find("#advice-text").onclick = ({ target }) => {
      if (target.dataset.point) study.choose(Number(target.dataset.point));
    };
    find("#follow-up").onsubmit = (event) => {
      event.preventDefault();
      this.#followUp(event.target.elements);
    };
  }

  /** Advice on a study that still runs would be outdated before it was read. */
  show(isGrowing) {
    const isReady = !isGrowing && this.study.front.points.length > 0;
    find("#advice").hidden = !isReady;
    if (isReady) this.ask(this.#asked ?? { query: "", params: {} });
  }

  async ask({ query, params }) {
    this.#asking?.abort();
    const asking = (this.#asking = new AbortController());
    const body = { query, params, current: find("#current")?.value };
    const box = find("#advice-text");
    fill(box, element("p.muted.busy", {}, "Comparing with today…"));
    find("#brief").disabled = true;
    showProblem(find("#advice-problem"), null);
    const path = `/pages/studies/${this.id}/advice`;
    const [html, problem] = await attempt(() => postText(path, body, asking.signal));
    if (asking.signal.aborted) return;
    showProblem(find("#advice-problem"), problem);
    box.innerHTML = html ?? "";
    this.#asked = body;
    find("#brief").disabled = !html;
    const point = find("[data-point]", box)?.dataset.point;
    if (point) find("#follow-up").elements.point.value = point;
  }

  #download() {
    return reporting(find("#advice-problem"), async () => {
      const response = await request("POST", `/v1/studies/${this.id}/brief`, this.#asked);
      download(`brief-${this.id}.html`, await response.blob());
    });
  }

  async #followUp({ point, workload }) {
    const box = find("#follow-up-text");
    fill(box, element("p.muted.busy", {}, "Simulating those jobs…"));
    const body = { workload: Number(workload.value), current: find("#current")?.value };
    const found = await reporting(find("#advice-problem"), () =>
      post(`/v1/configs/${Number(point.value)}/follow-up`, body),
    );
    fill(box, found && [...found.notices, found.headline].map((text) => element("p.note", {}, text)));
  }
}
