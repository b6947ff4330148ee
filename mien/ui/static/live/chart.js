// The rolling chart. It is drawn by hand, because Plotly's redraw would cost camera frames.
import { colourOf, FLAT_SCORE } from "../timeline.js";

export const SPAN_S = 30;
const GAP_S = 1, STEP_S = 0.1, LEFT = 36, TOP = 14, BOTTOM = 18;

/** One face's scores, broken where it was not measured. Faces that were charted before it came are faint. */
export function drawChart(canvas, frames, number) {
  const { clientWidth: width, clientHeight: height } = canvas, ratio = devicePixelRatio;
  if (!width) return;
  const pixels = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  const pen = canvas.getContext("2d"), last = frames.at(-1);
  const x = (ago) => width - 2 - ((width - 2 - LEFT) * ago) / SPAN_S;
  const y = (score) => TOP + (1 - score) * (height - TOP - BOTTOM);
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  pen.clearRect(0, 0, width, height);
  drawAxes(pen, getComputedStyle(canvas).color, x, y);
  if (!last) return;

  const runs = [];
  let run = null;
  for (const { time, model, faces, charted } of frames) {
    const [own, earlier] = [number, charted].map((wanted) => faces.find((one) => one.number === wanted));
    const face = own ?? earlier, before = run?.at(-1);
    if (face?.movement) drawMark(pen, x(last.time - time));
    if (!face || face.looks === "not measurable") {
      run = null;
      continue;
    }
    if (!before || time - before.time > GAP_S || before.model !== model || before.number !== face.number) runs.push((run = []));
    else if (Math.floor(time / STEP_S) === Math.floor(before.time / STEP_S)) continue;
    run.push({ time, model, number: face.number, scores: face.scores });
  }
  Object.assign(pen, { lineWidth: 1.75, lineJoin: "bevel" });
  for (const points of runs) {
    const { labels, palette } = points[0].model;
    pen.globalAlpha = points[0].number === number ? 1 : 0.4;
    labels.forEach((label, column) => {
      if (points.every(({ scores }) => scores[column] < FLAT_SCORE)) return;
      pen.strokeStyle = colourOf(palette, label);
      pen.beginPath();
      for (const { time, scores } of points) pen.lineTo(x(last.time - time), y(scores[column]));
      pen.stroke();
    });
  }
  pen.globalAlpha = 1;
  const newest = runs.at(-1)?.at(-1);
  if (!newest) return;
  const highest = Math.max(...newest.scores); // its line is named, so that colour is not the only cue
  pen.fillText(newest.model.labels[newest.scores.indexOf(highest)], x(last.time - newest.time), y(highest) + 11);
}

function drawAxes(pen, colour, x, y) {
  Object.assign(pen, { font: "11px sans-serif", textAlign: "right", textBaseline: "middle" });
  for (const score of [0, 0.5, 1]) {
    pen.fillStyle = "rgb(128 138 155 / 0.25)";
    pen.fillRect(LEFT, Math.round(y(score)), x(0) - LEFT, 1);
    pen.fillStyle = colour;
    pen.fillText(`${score * 100}%`, LEFT - 5, y(score));
  }
  for (const ago of [30, 20, 10, 0]) {
    pen.textAlign = ago ? "center" : "right";
    pen.fillText(ago ? `−${ago} s` : "now", x(ago), y(0) + 12);
  }
}

function drawMark(pen, x) {
  pen.beginPath();
  for (const [across, down] of [[-5, 1], [5, 1], [0, 10]]) pen.lineTo(x + across, down);
  pen.fill();
}
