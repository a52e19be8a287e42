// Files that are dropped on a page.
import { find } from "../common/dom.js";

/** The whole window takes them, since a near miss would make the browser open the file instead. */
export function acceptDrops(take) {
  const zone = find("#drop");
  const isOurs = ({ dataTransfer, target }) =>
    dataTransfer.types.includes("Files") && target.type !== "file";
  addEventListener("dragover", (event) => {
    if (!isOurs(event)) return;
    event.preventDefault();
    zone?.classList.add("over");
  });
  addEventListener("dragleave", () => zone?.classList.remove("over"));
  addEventListener("drop", (event) => {
    zone?.classList.remove("over");
    if (!isOurs(event)) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  });
}

/** As if the user had chosen these files with that input. */
export function putFiles(input, files) {
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  input.files = transfer.files;
}
