// What every panel does for people who use the keyboard alone.

const CONTROLS = "button, a[href], input, select, [tabindex]";
// Judged by attributes, since asking for the layout would slow the live view.
const isUsable = (node) => node.isConnected && !node.matches(":disabled") && !node.closest("[hidden]");

export function helpKeyboard(root) {
  keepFocus(root);
  root.addEventListener("keydown", openListOnArrow);
}

/**
 * When the focused control is redrawn, the focus goes to its successor. While it is hidden or
 * disabled, the nearest element marked `data-focus` stands in.
 */
function keepFocus(root) {
  let place = null, standIn = null, isAway = false;
  document.addEventListener("pointerdown", () => (place = null), true);
  document.addEventListener("focusin", ({ target }) => {
    if (target === standIn && place) return;
    place = root.contains(target) && target.matches(":focus-visible") ? placeOf(target) : null;
    [standIn, isAway] = [null, false];
  });
  root.addEventListener("keydown", ({ target }) => place || ([place, standIn, isAway] = [placeOf(target), null, false]));
  new MutationObserver(() => {
    if (!place || (!isAway && isUsable(place.node))) return;
    const own = place.node.isConnected ? place.node : successor(place);
    isAway = !own || !isUsable(own);
    standIn = isAway ? nearestStandIn(place.ancestors) : null;
    (isAway ? standIn : own)?.focus();
  }).observe(root, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled"] });
}

function placeOf(node) {
  const ancestors = [];
  for (let above = node.parentElement; above; above = above.parentElement) ancestors.push(above);
  const list = ancestors.find((above) => above.matches("[data-part], .mien"));
  return { node, ancestors, list, index: [...list.querySelectorAll(CONTROLS)].indexOf(node) };
}

function successor({ node, list, index }) {
  const controls = [...list.querySelectorAll(CONTROLS)];
  return controls.find(({ ariaLabel }) => ariaLabel && ariaLabel === node.ariaLabel) ?? controls[index] ?? controls.at(-1);
}

function nearestStandIn(ancestors) {
  for (const above of ancestors) {
    const found = [...above.querySelectorAll("[data-focus]")].find(isUsable);
    if (found || above.matches(".mien")) return found;
  }
}

/** On a closed list an arrow would choose at once, and a choice acts and moves the focus. */
function openListOnArrow(event) {
  if (!event.target.matches("select") || !event.key.startsWith("Arrow") || event.altKey) return;
  if (!event.target.showPicker) return; // Safari, whose arrows open the list themselves
  event.preventDefault();
  if (parent === window) event.target.showPicker(); // a frame may not; Space opens it there
}
