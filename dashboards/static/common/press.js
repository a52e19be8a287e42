// A button that is replaced or moved between its press and its release is never clicked.
// So whatever redraws a page at a moment of its own waits for `clickEnded`.

// After a touch, the click may come some time after the release.
const CLICK_MS = 300;
// A page must follow these while they are held.
const LIVE = "input[type=range], select, option";

let press = null;

export async function clickEnded() {
  while (press) await press;
}

function begin({ target }) {
  if (target.closest?.(LIVE)) return;
  const listening = new AbortController();
  const on = (type, listener) =>
    addEventListener(type, listener, { capture: true, signal: listening.signal });
  const own = (press = new Promise((resolve) => {
    const end = () => {
      listening.abort();
      if (press === own) press = null;
      // A checkbox or a form acts only after the click's listeners, and only if it is still there.
      setTimeout(resolve);
    };
    const released = () => setTimeout(end, CLICK_MS);
    for (const type of ["click", "pointercancel", "contextmenu"]) on(type, end);
    on("pointerup", released);
    // The release may happen where the page does not see it.
    on("pointermove", ({ buttons }) => buttons || released());
    on("blur", (event) => event.target === window && released());
  }));
}

addEventListener("pointerdown", begin, true);
