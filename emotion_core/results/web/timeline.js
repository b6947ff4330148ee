// The Plotly timeline, for the app and the offline page: a row per person, and one person's scores and signals.
import { SignalLanes } from "./signal_lanes.js";

const ROW = 40, SCORES = 150, SPACER = 34, TOP = 24, RIGHT = 10, AXIS = 28;
const TICK_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const STRIP = [0.3, 0.8]; // of a row: events are marked above it, and reviews below
const FAINT = "rgba(128, 138, 155, 0.22)", NO_COLOUR = "#6b7280", LETTER = 6.4;
const NAMES_OF_EVENTS = new Map([["happiness", "happy"], ["sadness", "sad"]]);
export const FLAT_SCORE = 0.02; // lines that stay below it would only pile up on the axis

export function colourOf(palette, label) {
  const name = NAMES_OF_EVENTS.get(label);
  return palette.find((entry) => entry.name === label || entry.name === name)?.colour ?? NO_COLOUR;
}

/** Black or white, whichever reads better on a colour written as #rrggbb. */
function inkOn(colour) {
  const [red, green, blue] = colour.match(/\w\w/g).map((hex) => (parseInt(hex, 16) / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 ? "#000" : "#fff";
}

export function clock(seconds, decimals = 0) {
  const total = Number(Math.max(0, seconds).toFixed(decimals));
  const rest = (total % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  const minutes = Math.floor(total / 60) % 60, hours = Math.floor(total / 3600);
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

// Plotly reads tags and %{...} in any text.
const literal = (text) => text.replace(/[&<>%]/g, (c) => `&#${c.charCodeAt(0)};`);
const textMeter = document.createElement("canvas").getContext("2d");
const measure = (text) => textMeter.measureText(text).width;

/** Breaks `text` into at most `lineCount` lines of `width` pixels, at spaces where it can. */
function wrap(text, width, lineCount = 1) {
  if (measure(text) <= width) return literal(text);
  const characters = [...text], suffix = lineCount > 1 ? "" : "…";
  let end = characters.length - 1;
  while (end > 1 && measure(characters.slice(0, end).join("") + suffix) > width) end--;
  if (lineCount > 1 && characters.lastIndexOf(" ", end) > 0) end = characters.lastIndexOf(" ", end);
  const line = literal(characters.slice(0, end).join("")) + suffix;
  return lineCount > 1 ? `${line}<br>${wrap(characters.slice(end).join("").trim(), width, lineCount - 1)}` : line;
}

export class Timeline {
  constructor(element, { onSeek = () => {}, onZoom = () => {}, onEvent = () => {}, canDrag = true } = {}) {
    Object.assign(this, { element, onSeek, onZoom, onEvent, canDrag, range: null, selected: null, time: null });
    const part = (className) => element.appendChild(Object.assign(document.createElement("div"), { className }));
    [this.plot, this.playhead, this.legend] = ["plot", "playhead", "key"].map(part);
    this.legend.style.cssText = "display: flex; flex-wrap: wrap; gap: 2px 14px; padding: 4px 4px 0; font-size: 12px";
    element.style.position = "relative";
    Object.assign(element, { tabIndex: 0, role: "group", ariaLabel: "Timeline. Up and down choose a person; plus and minus zoom." });
    element.addEventListener("keydown", (event) => this.#key(event));
    // Plotly's own click needs a data point under the pointer, and gaps have none.
    this.plot.addEventListener("pointerdown", (down) => {
      addEventListener("pointerup", (up) => this.#click(down, up), { once: true });
    });
    new ResizeObserver(() => element.clientWidth !== this.width && this.draw()).observe(element);
  }

  show(data, signalNames = []) {
    Object.assign(this, { data, signalNames });
    if (!data.lanes.some((lane) => lane.name === this.selected)) this.selected = data.lanes[0]?.name;
    return this.draw();
  }

  select(name) {
    this.selected = name;
    return this.draw();
  }

  get view() {
    return this.range ?? this.data.extent;
  }

  /** Show the stretch [start, end], or everything for null. */
  zoomTo(range) {
    const [first, last] = this.data.extent;
    const span = range ? Math.max(0.3, range[1] - range[0]) : Infinity;
    const start = range && Math.min(Math.max(range[0], first), last - span);
    this.range = span < last - first ? [start, start + span] : null;
    this.draw();
    this.onZoom(this.range);
  }

  /** Zooms in around the playhead, or out for a factor below 1. */
  zoomBy(factor) {
    const [start, end] = this.view, middle = this.time ?? (start + end) / 2, reach = (end - start) / factor / 2;
    this.zoomTo([middle - reach, middle + reach]);
  }

  movePlayhead(time) {
    this.time = time;
    if (!this.data || time === null) return;
    const [start, end] = this.view, share = (time - start) / (end - start);
    this.playhead.hidden = share < 0 || share > 1;
    this.playhead.style.transform = `translateX(${this.#left + share * this.#plotWidth}px)`;
  }

  async draw() {
    if (!this.data || !this.element.clientWidth) return;
    this.width = this.element.clientWidth;
    textMeter.font = `bold 12px ${getComputedStyle(this.element).fontFamily}`;
    this.nameWidth = Math.min(Math.max(...this.data.lanes.map(({ name }) => measure(name)), 66), this.width * 0.3);
    this.signalLanes = new SignalLanes(this.data, this.selected, this.signalNames);
    this.element.style.setProperty("--plot-height", `${this.#plotHeight + 4}px`);
    const config = { displayModeBar: false, showSendToCloud: false, doubleClick: false, showTips: false };
    await Plotly.react(this.plot, this.#traces(), this.#layout(), config);
    this.#showLegend();
    this.movePlayhead(this.time);
    if (this.listening) return;
    this.listening = true;
    this.plot.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) this.zoomTo([change["xaxis.range[0]"], change["xaxis.range[1]"]]);
    });
  }

  get #rowsHeight() {
    return ROW * (this.data.lanes.length + 1);
  }

  get #plotHeight() {
    return this.#rowsHeight + SPACER + SCORES + this.signalLanes.height;
  }

  get #left() {
    return Math.max(this.width < 500 ? 76 : 104, Math.ceil(this.nameWidth) + 18);
  }

  get #plotWidth() {
    return this.width - this.#left - RIGHT;
  }

  #key(event) {
    if (!this.data || event.ctrlKey || event.metaKey || event.altKey) return;
    const { lanes } = this.data, [start, end] = this.view;
    const choose = (by) => this.select(lanes[lanes.findIndex(({ name }) => name === this.selected) + by]?.name ?? this.selected);
    const pan = (by) => this.zoomTo([start, end].map((time) => time + (by * (end - start)) / 4));
    const act = {
      ArrowUp: () => choose(-1), ArrowDown: () => choose(1),
      "+": () => this.zoomBy(3), "=": () => this.zoomBy(3), "-": () => this.zoomBy(1 / 3.01),
      ...(this.time === null && { ArrowLeft: () => pan(-1), ArrowRight: () => pan(1) }), // or else they are the player's
    }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  }

  #click(down, up) {
    if (Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > 4) return;
    this.element.focus({ preventScroll: true });
    const box = this.plot.getBoundingClientRect();
    const x = up.clientX - box.left, y = up.clientY - box.top - TOP;
    const twice = this.clicked && up.timeStamp - this.clicked.timeStamp < 350
      && Math.abs(up.clientX - this.clicked.clientX) < 4;
    this.clicked = up;
    if (twice && this.range) return this.zoomTo(null);
    const lane = this.data.lanes[Math.floor(y / ROW) - 1];
    if (lane && lane.name !== this.selected) this.select(lane.name);
    const [start, end] = this.view, share = (x - this.#left) / this.#plotWidth;
    if (share < 0 || share > 1) return;
    const time = start + share * (end - start), reach = (7 * (end - start)) / this.#plotWidth;
    const onMarks = lane && (y / ROW) % 1 < STRIP[0] + 0.05;
    const [event] = (onMarks ? lane.events : []).filter(({ apex }) => Math.abs(apex - time) < reach)
      .sort((a, b) => Math.abs(a.apex - time) - Math.abs(b.apex - time));
    this.onSeek(event?.apex ?? time);
    if (event) this.onEvent(event.id);
  }

  /** Not Plotly's legend, whose height cannot be known before it is drawn. */
  #showLegend() {
    const { palette, lanes } = this.data, reviews = lanes.flatMap((lane) => lane.reviews);
    const entry = (name, sign, style = "") => {
      const node = document.createElement("span"), mark = node.appendChild(document.createElement("span"));
      [mark.textContent, mark.style.cssText] = [sign, `display: inline-block; margin-right: 5px; ${style}`];
      node.append(name);
      return node;
    };
    const swatch = (colour) => `width: 11px; height: 11px; border-radius: 3px; background: ${colour}; box-shadow: 0 0 0 1px #8888`;
    this.legend.replaceChildren(...[
      ...palette.map(({ name }, i) => entry(name, "", swatch(this.#colours[i]))),
      entry("no face", "", "width: 14px; height: 5px; margin-bottom: 2px; background: currentColor; opacity: 0.55"),
      entry("cut", "", "width: 2px; height: 11px; background: currentColor"),
      lanes.some(({ events }) => events.length) && entry("brief movement", "▼"),
      reviews.some(({ label }) => label) && entry("labelled", "●"),
      reviews.some(({ label }) => !label) && entry("rejected", "×"),
    ].filter(Boolean));
  }

  get #colours() {
    return [...this.data.palette.slice(0, -1).map((entry) => entry.colour), FAINT];
  }

  /** Each stretch that has the room carries its name, so that colour is not the only cue. */
  #stretchNames(ink) {
    const { edges, lanes, palette } = this.data, [start, end] = this.view, named = [];
    lanes.forEach(({ readings }, lane) => {
      let first = 0;
      readings.forEach((reading, bin) => {
        if (reading === readings[bin + 1]) return;
        const from = Math.max(start, edges[first]), to = Math.min(end, edges[bin + 1]), entry = palette[reading];
        first = bin + 1;
        if (!entry || ((to - from) / (end - start)) * this.#plotWidth < LETTER * entry.name.length + 4) return;
        named.push([(from + to) / 2, lane + 1 + (STRIP[0] + STRIP[1]) / 2, literal(entry.name), entry === palette.at(-1) ? ink : inkOn(entry.colour)]);
      });
    });
    const [x, y, text, color] = [0, 1, 2, 3].map((column) => named.map((row) => row[column]));
    return { x, y, text, mode: "text", hoverinfo: "skip", textfont: { size: 11, color } };
  }

  #traces() {
    const { edges, lanes, palette, noFace, cuts } = this.data;
    const colours = this.#colours;
    const names = palette.map((entry) => literal(entry.name));
    const middles = noFace.map((_, bin) => (edges[bin] + edges[bin + 1]) / 2);
    const ink = getComputedStyle(this.element).color;
    const strip = (row, values, scale, label) => ({
      type: "heatmap", x: edges, y: [row + STRIP[0], row + STRIP[1]], z: [values],
      zmin: -0.5, zmax: scale.length - 0.5, showscale: false, hoverongaps: false, hoverinfo: "text",
      colorscale: scale.flatMap((colour, i) => [[i / scale.length, colour], [(i + 1) / scale.length, colour]]),
      text: [values.map((value, bin) => (value === null ? "" : `${clock(middles[bin], 1)} · ${label(value)}`))],
    });
    const orGap = (values) => values.map((value) => (value < 0 ? null : value));
    const scores = lanes.find((lane) => lane.name === this.selected)?.scores ?? [];
    // A line stops at a cut, as the smoothing does.
    const cutTimes = new Set(cuts.map((time) => time.toFixed(3)));
    const broken = (values) => values.flatMap((v, bin) => (cutTimes.has(edges[bin].toFixed(3)) ? [null, v] : [v]));
    return [
      { ...strip(0, noFace.map((gap) => (gap ? 0 : null)), [ink], () => "no face"), y: [0.42, 0.58], opacity: 0.55 },
      ...lanes.map((lane, i) => strip(i + 1, orGap(lane.readings), colours, (reading) => names[reading])),
      {
        x: cuts, y: cuts.map(() => 0.5), mode: "markers", name: "cut", hoverinfo: "text",
        text: cuts.map((time) => `${clock(time, 2)} · cut`),
        marker: { symbol: "line-ns", size: 16, line: { width: cuts.length > 80 ? 0.5 : 2, color: ink } },
      },
      this.#stretchNames(ink),
      ...this.#marks(ink),
      ...scores.map((values, i) => ({
        x: broken(middles), y: broken(orGap(values)), yaxis: "y2", mode: "lines", opacity: values.some((value) => value >= 100 * FLAT_SCORE) ? 1 : 0,
        line: { color: colours[i], width: 2.2 }, hovertemplate: `${names[i]} %{y}%<extra></extra>`,
      })),
      ...this.signalLanes.buildTraces((time) => clock(time, 1)),
    ];
  }

  #marks(ink) {
    const { lanes, palette } = this.data;
    const all = (kind) => lanes.flatMap((lane, i) => lane[kind].map((mark) => ({ ...mark, row: i + 1 })));
    const events = all("events"), reviews = all("reviews"), crowded = events.length > 150;
    const trace = (name, marks, x, y, text, marker) => ({
      name, mode: "markers", hoverinfo: "text", marker,
      x: marks.map((mark) => mark[x]), y: marks.map(({ row }) => row + y), text: marks.map((mark) => literal(text(mark))),
    });
    const labelled = reviews.filter(({ label }) => label), runs = labelled.filter(({ start, end }) => end > start);
    return [
      trace("brief movement", events, "apex", 0.16,
        (e) => `${clock(e.apex, 2)} · ${e.region ? `brief ${e.region}` : "added"} movement, ${(e.offset - e.onset).toFixed(1)} s${e.review && ` · ${e.review}`}`,
        { symbol: "triangle-down", size: crowded ? 5 : 9, color: ink, opacity: events.map((e) => (e.review === "rejected" ? 0.2 : 0.8)) }),
      {
        mode: "lines", hoverinfo: "skip", line: { color: ink, width: 1.5 },
        x: runs.flatMap(({ start, end }) => [start, end, null]), y: runs.flatMap(({ row }) => [row + 0.92, row + 0.92, null]),
      },
      trace("labelled", labelled, "start", 0.92, (r) => `${clock(r.start, 2)} · ${r.kind} labelled ${r.label}`,
        { size: 7, color: labelled.map(({ label }) => colourOf(palette, label)), line: { width: 1, color: ink } }),
      trace("rejected", reviews.filter(({ label }) => !label), "start", 0.92, (r) => `${clock(r.start, 2)} · ${r.kind} rejected`,
        { symbol: "x-thin", size: 7, line: { width: 1.5, color: ink } }),
    ];
  }

  #layout() {
    const { lanes, segments } = this.data;
    const style = getComputedStyle(this.element), [start, end] = this.view;
    const { signalLanes } = this, inner = this.#plotHeight, scoresTop = signalLanes.height + SCORES;
    const step = TICK_STEPS.find((s) => (end - start) / s < this.#plotWidth / 70) ?? 7200;
    const first = Math.ceil(start / step);
    const ticks = Array.from({ length: Math.floor(end / step) - first + 1 }, (_, i) => (first + i) * step);
    const rowName = ({ name }) => {
      const text = wrap(name, this.nameWidth, 2);
      return name === this.selected ? `<b>${text}</b>` : text;
    };
    const inView = segments.filter((segment) => segment.end > start && segment.start < end);
    const pixels = (s) => ((Math.min(s.end, end) - Math.max(s.start, start)) / (end - start)) * this.#plotWidth;
    const note = (text, place) => ({ text, showarrow: false, yref: "paper", xanchor: "left", yanchor: "bottom", ...place });
    return {
      width: this.width, height: TOP + inner + AXIS,
      margin: { t: TOP, b: AXIS, l: this.#left, r: RIGHT, autoexpand: false },
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: style.fontFamily, color: style.color, size: 12 },
      hovermode: "closest", dragmode: this.canDrag && "zoom", showlegend: false,
      xaxis: {
        range: [start, end], anchor: signalLanes.bottomAxis, tickvals: ticks, showgrid: false, zeroline: false,
        ticktext: ticks.map((time) => clock(time, step < 1 ? 1 : 0)), ticks: "outside", tickcolor: FAINT,
      },
      yaxis: {
        domain: [(SPACER + scoresTop) / inner, 1], range: [lanes.length + 1, 0], fixedrange: true,
        tickvals: [0.5, ...lanes.map((_, i) => i + 1.55)], ticktext: ["Cuts, gaps", ...lanes.map(rowName)],
        ticklabelstandoff: 6, showgrid: false, zeroline: false,
      },
      yaxis2: {
        domain: [signalLanes.height / inner, scoresTop / inner], range: [-2, 102], fixedrange: true, tickvals: [0, 50, 100],
        ticksuffix: "%", ticklabelstandoff: 6, gridcolor: FAINT, zeroline: false,
      },
      ...signalLanes.buildAxes(inner),
      shapes: inView.map((segment) => ({
        type: "rect", yref: "paper", x0: segment.start, x1: segment.end, y0: 0, y1: 1, layer: "below",
        fillcolor: "rgba(110, 125, 235, 0.1)", line: { width: 1, color: "rgba(110, 125, 235, 0.45)" },
      })),
      annotations: [
        note(this.selected ? `Scores of <b>${wrap(this.selected, this.#plotWidth - 70)}</b>` : "Nobody to show", {
          xref: "paper", x: 0, xshift: 4, y: (scoresTop + 2) / inner,
        }),
        ...signalLanes.listTitles(inner).map(({ text, y }) => note(wrap(text, this.#plotWidth), { xref: "paper", x: 0, xshift: 4, y })),
        ...inView.filter((segment) => pixels(segment) > 24).map((segment) =>
          note(wrap(segment.name, pixels(segment) - 4), { x: Math.max(segment.start, start), y: 1 })),
      ],
    };
  }
}
