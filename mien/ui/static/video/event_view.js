// One brief movement up close: a slow loop, its onset and apex, its flow and its scores.
import { el, percent } from "../dom.js";
import { scoreBars } from "../faces.js";
import { clock } from "../timeline.js";

const SLOWER = 5, SIZE = 256, REDRAW_MS = 50;

export async function showEvent(ui, event, palette) {
  const { frames, scores } = event;
  const images = frames.map(({ picture }) => el("img", { src: picture }));
  await Promise.all(images.map((image) => image.decode()));
  const imageAt = (time) => images[Math.max(0, frames.findLastIndex((frame) => frame.time <= time + 1e-4))];
  const figure = (caption, draw) => {
    const canvas = el("canvas", { width: SIZE, height: SIZE, role: "img", ariaLabel: caption });
    draw(canvas.getContext("2d"));
    return el("figure", {}, canvas, el("figcaption.muted", {}, caption));
  };

  const isAdded = event.source === "reviewer";
  ui.eventTitle.textContent = `${event.person}: ${isAdded ? "added" : `brief ${event.region}`} movement, ${event.length.toFixed(1)} s`;
  ui.eventFacts.textContent = [
    `${clock(event.onset, 2)} to ${clock(event.offset, 2)}`, event.strength !== null && `strength ${event.strength.toFixed(2)}`,
    event.speaking !== null && (event.speaking ? "while speaking" : "not speaking"),
    event.head_turn !== null && `head turned ${Math.abs(event.head_turn)}°`, event.review && `review: ${event.review}`,
    !isAdded && event.reviewed_onset !== null && `reviewed as ${clock(event.reviewed_onset, 2)} to ${clock(event.reviewed_offset, 2)}`,
    event.reviewed_action_units && `action units ${event.reviewed_action_units}`,
  ].filter(Boolean).join(" · ");
  ui.eventGuess.textContent = isAdded
    ? "A reviewer added this movement, so the model has no guess for it."
    : `The model's guess: ${event.category} (${percent(event.score)}). Among its finer labels:`;
  ui.eventScores.replaceChildren(scoreBars(palette, Object.entries(scores)));
  ui.eventDialog.showModal();

  const [first, length] = [frames[0].time, frames.at(-1).time - frames[0].time + 0.05];
  const loop = (pen, began = performance.now()) => {
    pen.drawImage(imageAt(first + (((performance.now() - began) / 1000 / SLOWER) % length)), 0, 0, SIZE, SIZE);
    setTimeout(() => ui.eventDialog.open && pen.canvas.isConnected && loop(pen, began), REDRAW_MS);
  };
  ui.eventPictures.replaceChildren(
    figure(`${SLOWER} times slower`, loop),
    figure("Onset: at rest", (pen) => pen.drawImage(imageAt(event.onset), 0, 0, SIZE, SIZE)),
    figure("Apex: the peak", (pen) => pen.drawImage(imageAt(event.apex), 0, 0, SIZE, SIZE)),
    ...(event.flow ? [figure("Motion, forehead to chin", (pen) => drawFlow(pen, event.flow))] : []),
  );
}

/** A map's channels are each scaled to 0-255, so stillness is taken to be their median. */
function drawFlow(pen, flow) {
  const median = (channel) => flow.flat().map((cell) => cell[channel]).sort((a, b) => a - b)[flow.length ** 2 >> 1];
  const still = [median(0), median(1)], cell = SIZE / flow.length;
  pen.fillStyle = "#0b0e14";
  pen.fillRect(0, 0, SIZE, SIZE);
  pen.lineWidth = 1.5;
  for (let y = 1; y < flow.length; y += 2) {
    for (let x = 1; x < flow.length; x += 2) {
      const [u, v] = flow[y][x].map((value, channel) => (value - still[channel]) / 9), length = Math.hypot(u, v);
      pen.resetTransform();
      pen.translate(x * cell, y * cell);
      pen.rotate(Math.atan2(v, u));
      pen.strokeStyle = `rgb(165 200 255 / ${0.25 + length / 14})`;
      const head = Math.min(4, length / 2);
      pen.stroke(new Path2D(`M0 0H${length + 1}m${-head} ${-head}l${head} ${head}l${-head} ${head}`));
    }
  }
}
