// A classic script, so that the stored theme applies before the first paint.
(() => {
  const root = document.documentElement;
  const systemDark = matchMedia("(prefers-color-scheme: dark)");
  const announce = () => dispatchEvent(new Event("themechange"));

  // A report opened from a mail or a sandbox may have no storage.
  function withStorage(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  const stored = withStorage((storage) => storage.getItem("queuetune-theme"));
  if (stored) root.dataset.theme = stored;
  systemDark.addEventListener("change", announce);
  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : systemDark.matches;
    root.dataset.theme = dark ? "light" : "dark";
    withStorage((storage) => storage.setItem("queuetune-theme", root.dataset.theme));
    announce();
  });
})();
