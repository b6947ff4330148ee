// Showing results: boxes with every frame; cards and chart less often, since they cost more.
import { el, percent, write } from "../dom.js";
import { drawBoxes, phrase, scoreBars } from "../faces.js";
import { SignalBars } from "../signal_bars.js";
import { colourOf } from "../timeline.js";
import { getReasonSentence } from "../unmeasurable.js";
import { SPAN_S, drawChart } from "./chart.js";

const CARDS_EVERY_S = 0.12, CHART_EVERY_S = 0.25, MARK_SHOWN_S = 1.5;

export class View {
  #cards = new Map(); // by face number
  #marks = new Map();
  #charted = null;
  #model = null;
  #cardsAt = -Infinity;
  #chartAt = -Infinity;

  constructor(ui, history) {
    Object.assign(this, { ui, history });
    new ResizeObserver(() => this.#drawChart()).observe(ui.chart);
  }

  show(frame, { size, movements }) {
    const { time, model, faces } = frame;
    if (model !== this.#model) this.#useModel(model);
    for (const movement of movements) this.#marks.set(movement.track, { time, ...movement });
    for (const [track, mark] of this.#marks) if (time - mark.time > MARK_SHOWN_S) this.#marks.delete(track);
    if (faces.length && !faces.some(({ number }) => number === this.#charted)) {
      this.#charted = faces.reduce((a, b) => (b.box[3] > a.box[3] ? b : a)).number;
    }
    frame.charted = this.#charted;
    this.#drawBoxes(faces, size);
    if (time - this.#cardsAt >= CARDS_EVERY_S) {
      this.#cardsAt = time;
      this.#drawCards(faces);
    }
    if (time - this.#chartAt >= CHART_EVERY_S) {
      this.#chartAt = time;
      this.#drawChart();
    }
  }

  clear(message = "Each face's scores will show here.") {
    this.ui.boxes.replaceChildren();
    this.#drawCards([], message);
  }

  #useModel(model) {
    this.#drawCards([]);
    this.#model = model;
    const swatch = (name) => el("span", {}, el("i", { style: { background: colourOf(model.palette, name) } }), name);
    this.ui.legend.replaceChildren(...model.labels.map(swatch), el("span", {}, "▼ brief movement"));
  }

  #drawBoxes(faces, size) {
    const { palette } = this.#model, mirrored = this.ui.mirror.checked;
    drawBoxes(this.ui.boxes, size, faces.map(({ number, looks, values, box: [x, y, width, height] }) => ({
      box: [mirrored ? size[0] - x - width : x, y, width, height],
      colour: colourOf(palette, looks),
      shortLabel: `${number}`,
      label: (faces.length > 1 ? `${number} · ` : "") + phrase(looks, values.unmeasurable_reason),
    })));
    faces.forEach(({ track, looks, scores }, i) => {
      const box = this.ui.boxes.children[i], mark = this.#marks.get(track);
      const piece = (score, column) => score >= 0.02 && el("i", { style: { flex: score * 100, background: palette[column].colour } });
      if (looks !== "not measurable") box.append(el(".bar", {}, scores.map(piece)));
      if (mark) box.append(el("em", {}, `brief ${mark.region} movement, ${mark.seconds.toFixed(1)} s`));
    });
  }

  #drawCards(faces, whenEmpty = "No face is in view.") {
    const { ui } = this, inView = (wanted) => faces.some(({ number }) => number === wanted);
    for (const [number, card] of this.#cards) {
      if (inView(number)) continue;
      card.root.remove();
      this.#cards.delete(number);
    }
    for (const { number, looks, scores, values } of faces) {
      const card = this.#cards.get(number) ?? this.#addCard(number);
      card.reason = values.unmeasurable_reason ?? card.reason; // `looks` is smoothed, so it lags the reason
      write(card.title, `Face ${number}: ${phrase(looks, card.reason)}`);
      write(card.explanation, looks === "not measurable" ? getReasonSentence(card.reason) : "");
      card.root.classList.toggle("unmeasurable", looks === "not measurable");
      card.signalBars.showValues(values, ui.mirror.checked);
      card.pick.hidden = number === this.#charted;
      scores.forEach((score, column) => {
        card.bars[column].style.transform = `scaleX(${score.toFixed(2)})`;
        write(card.numbers[column], percent(score));
      });
    }
    ui.noFaces.hidden = faces.length > 0;
    write(ui.noFaces, whenEmpty);
  }

  #addCard(number) {
    const { labels, palette, signals } = this.#model, title = el("h3.grow");
    const signalBars = new SignalBars(signals, { isOpen: !this.#cards.size }), explanation = el("p.explanation");
    const pick = el("button.small", { onclick: () => (this.#charted = number) }, "Chart");
    const bars = scoreBars(palette, labels.map((label) => [label, 1])), tracks = [...bars.querySelectorAll(".bar")];
    const root = el("section.card.stack", {}, el(".row", {}, title, pick), bars, signalBars.element, explanation);
    const card = { root, title, pick, signalBars, explanation, bars: tracks.map((track) => track.firstChild), numbers: tracks.map((track) => track.nextSibling) };
    this.#cards.set(number, card);
    this.ui.faces.append(root);
    return card;
  }

  #drawChart() {
    write(this.ui.charted, this.#charted ? `Face ${this.#charted}` : "");
    drawChart(this.ui.chart, this.history.latest(SPAN_S), this.#charted);
  }
}
