// The list of live clusters.
import { find, findAll } from "../common/dom.js";
import { handleCalls } from "../common/forms.js";

// The same call changes a cluster that exists, which nobody means by "add".
find("[name=name]")?.addEventListener("input", ({ target }) => {
  const isTaken = findAll(".clusters h2").some(
    (heading) => heading.textContent === target.value.trim(),
  );
  target.setCustomValidity(isTaken ? "A cluster has this name already." : "");
});
handleCalls((form, cluster) => location.assign(`/clusters/${encodeURIComponent(cluster.name)}`));
