// One photo with its boxes, and a card for each face.
import { el } from "../dom.js";
import { drawBoxes, phrase, scoreBars } from "../faces.js";
import { SignalBars } from "../signal_bars.js";
import { colourOf } from "../timeline.js";
import { getReasonSentence } from "../unmeasurable.js";

export const getAppearance = (face) => (!face.measurable ? "not measurable" : face.unclear ? "unclear" : face.expression);

export async function showFaces(ui, { picture, size, palette, signals, faces, credit = "" }) {
  ui.picture.src = picture;
  await ui.picture.decode();
  ui.stage.style.setProperty("--shape", size[0] / size[1]);
  ui.credit.textContent = credit;
  const looks = faces.map(getAppearance);
  drawBoxes(ui.boxes, size, faces.map(({ box, unmeasurable_reason: reason }, i) => ({
    box, colour: colourOf(palette, looks[i]), shortLabel: `${i + 1}`, label: faces.length > 3 ? `${i + 1}` : `${i + 1} · ${phrase(looks[i], reason)}`,
  })));
  ui.faces.replaceChildren(...faces.map((face, i) => el("section.card.stack", {},
    el(".row", {}, closeUp(ui.picture, size, face.box), el(".grow", {},
      el("h3", {}, `Face ${i + 1}: ${phrase(looks[i], face.unmeasurable_reason)}`),
      el("p.muted", {}, !face.measurable ? getReasonSentence(face.unmeasurable_reason) : face.unclear ? "A close call." : ""))),
    face.measurable && [scoreBars(palette, Object.entries(face.scores)), new SignalBars(signals, { isOpen: faces.length <= 2 }).showValues(face).element])));
  if (!faces.length) ui.faces.append(el("p.empty", {}, "No face was found in this photo."));
}

function closeUp(image, size, [x, y, width, height]) {
  const canvas = el("canvas.portrait", { width: 112, height: 112 }), scale = image.naturalWidth / size[0];
  const side = 1.3 * height * scale;
  canvas.getContext("2d").drawImage(image, (x + width / 2) * scale - side / 2, (y + height / 2) * scale - side / 2, side, side, 0, 0, 112, 112);
  return canvas;
}
