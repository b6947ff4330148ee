// Keys, and the buttons that do the same.
import { el } from "../dom.js";

export const LABEL_KEYS = [..."1234567890CVBMDFGJKL"];
const NAMES = { ArrowLeft: "←", ArrowRight: "→", Enter: "Enter" };
const MAY_REPEAT = [..."←→QWEROP"];

export function keyButton(key, text, act, colour) {
  // Without the focus, Enter and Space cannot press it again by accident.
  const onclick = (event) => (event.detail && event.currentTarget.blur(), act());
  return el("button", { onclick, ariaLabel: text, ariaKeyShortcuts: key, style: colour ? { borderLeftColor: colour } : {} }, el("kbd", {}, key), text);
}

/** Runs `actions().get(key)` while `desk` is on screen and nothing is being typed. */
export function bindKeys(desk, actions) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.closest("textarea, select, dialog, input:not([type=checkbox], [type=file])");
    const pressesButton = event.key === "Enter" && event.target.closest("button:not([aria-pressed]), a");
    if (!desk.offsetParent || isTyping || pressesButton || event.altKey) return;
    // Digits go by their place on the keyboard, since some layouts need Shift for them.
    let key = event.code.match(/^Digit(\d)$/)?.[1] ?? NAMES[event.key] ?? event.key.toUpperCase();
    if (event.ctrlKey || event.metaKey) key = key === "Y" || (key === "Z" && event.shiftKey) ? "Y" : key === "Z" && key;
    if (!actions().has(key)) return;
    event.preventDefault();
    if (!event.repeat || MAY_REPEAT.includes(key)) actions().get(key)();
  });
}
