// Showing faces: boxes over a picture, and score bars.
import { el, percent } from "./dom.js";
import { colourOf } from "./timeline.js";
import { getReasonLabel } from "./unmeasurable.js";

const ADJECTIVES = new Map(Object.entries({ surprise: "surprised", disgust: "disgusted", fear: "afraid", contempt: "contemptuous" }));

export const adjective = (name) => ADJECTIVES.get(name) ?? name;

/** Wording that stays with what can be seen. */
export const phrase = (looks, reason) => (looks === "not measurable" ? getReasonLabel(reason) : looks === "unclear" ? looks : `looks ${adjective(looks)}`);

/** Fills `layer`, which covers a picture of `size`, with boxes: [{ box, colour, label, shortLabel }]. */
export function drawBoxes(layer, [width, height], boxes) {
  const share = (value, whole) => `${(100 * value) / whole}%`;
  layer.replaceChildren(...boxes.map(({ box: [x, y, w, h], colour, label }) => {
    const style = {
      left: share(x, width), top: share(y, height), width: share(w, width), height: share(h, height), borderColor: colour,
    };
    return el(".face-box", { style }, label && el("span", {}, label));
  }));
  if (!layouts.has(layer)) resizeObserver.observe(layer);
  layouts.set(layer, { ...layouts.get(layer), width, height, boxes });
  placeLabels(layer);
}

const LABEL_HEIGHT = 21, LABEL_PADDING = 16, LABEL_GAP = 3, LIVE_BAR_HEIGHT = 12;
const layouts = new WeakMap(), textMeter = document.createElement("canvas").getContext("2d");
// The layer's size is observed, since reading it would force a layout on every live frame.
const resizeObserver = new ResizeObserver((entries) => entries.forEach(({ target, contentRect }) => {
  const { fontFamily } = getComputedStyle(target);
  Object.assign(layouts.get(target), { shownWidth: contentRect.width, font: `12.5px ${fontFamily}` });
  placeLabels(target);
}));
const intersects = ([x, y, w, h], [x2, y2, w2, h2]) => x < x2 + w2 && x2 < x + w && y < y2 + h2 && y2 < y + h;

/** Gives each label the first position that covers no face or label: in full, shortened, or else inside its box. */
function placeLabels(layer) {
  const { width, height, boxes, shownWidth, font } = layouts.get(layer), scale = shownWidth / width;
  if (!shownWidth || layer.children.length !== boxes.length) return;
  textMeter.font = font;
  const occupied = boxes.map(({ box }) => box.map((value) => value * scale));
  const isFree = (area, [x, y, w, h] = area) =>
    x >= 0 && y >= 0 && x + w <= shownWidth && y + h <= height * scale && !occupied.some((other) => intersects(area, other));
  boxes.forEach(({ label, shortLabel = label }, i) => {
    if (!label) return;
    const [x, y, w, h] = occupied[i], node = layer.children[i];
    const candidates = [label, shortLabel].flatMap((text) => {
      const textWidth = textMeter.measureText(text).width + LABEL_PADDING;
      return [["", y - LABEL_GAP - LABEL_HEIGHT, 0], [" label-below", y + h + LABEL_GAP, LIVE_BAR_HEIGHT]].flatMap(([vertical, top, extra]) =>
        [["", x], [" label-right", x + w - textWidth]].map(([horizontal, left]) =>
          ({ text, classes: vertical + horizontal, area: [left, top, textWidth, LABEL_HEIGHT + extra] })));
    });
    const fitsInside = textMeter.measureText(label).width + 8 <= w;
    const chosen = candidates.find(({ text, area }) => (text === label || !fitsInside) && isFree(area))
      ?? { text: fitsInside ? label : shortLabel, classes: " label-inside" };
    [node.className, node.firstChild.textContent] = [`face-box${chosen.classes}`, chosen.text];
    if (chosen.area) occupied.push(chosen.area);
  });
}

/** The cells of a `.score-bars` grid, for [name, value] pairs. A full bar is `most`. */
export const barCells = (palette, rows, { most = 1, text = percent } = {}) => rows.flatMap(([name, value]) => [
  el("span", {}, name),
  el(".bar", {}, el("i", { style: { width: `${(100 * value) / most}%`, background: colourOf(palette, name) } })),
  el("span.number", {}, text(value)),
]);

export const scoreBars = (palette, rows) => el(".score-bars", {}, barCells(palette, rows));
