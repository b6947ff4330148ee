// Moving between Gradio's tabs from a script.

const takers = new Map(), waiting = new Map();

const TITLES = { live: "Live", video: "Video", label: "Label", photo: "Photo" };
const initialQuery = new URLSearchParams(location.search);

/** Keeps the visible tab in the address, so that a reload returns to it. */
export function trackTab(root, panel) {
  if (!Object.hasOwn(TITLES, panel)) return;
  new ResizeObserver(() => {
    const address = new URL(location), { searchParams } = address;
    if (!root.offsetParent || (searchParams.get("tab") ?? (searchParams.has("analysis") ? null : "live")) === panel) return;
    searchParams.set("tab", panel);
    history.replaceState(null, "", address);
  }).observe(root);
}

export function openInitialTab() {
  const panel = initialQuery.get("tab") ?? (initialQuery.has("analysis") ? "video" : "live");
  if (panel !== "live" && Object.hasOwn(TITLES, panel)) openTab(TITLES[panel]);
}

export function openTab(title) {
  // On a narrow page a tab's button is in the overflow menu, and has no role.
  const buttons = [...document.querySelectorAll("#tabs [role=tab], #tabs .overflow-dropdown button")];
  const button = buttons.find(({ textContent }) => textContent.trim() === title);
  if (document.activeElement.matches(":focus-visible")) button.focus();
  button.click();
}

/** Opens a tab and gives it `value`, which waits if that tab's script has not started yet. */
export function handOver(title, value) {
  openTab(title);
  if (takers.has(title)) takers.get(title)(value);
  else waiting.set(title, value);
}

/** Returns whether something was waiting, and so has been given to `take` already. */
export function onHandOver(title, take) {
  takers.set(title, take);
  if (waiting.has(title)) take(waiting.get(title));
  return waiting.delete(title);
}
