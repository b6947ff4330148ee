// The Plotly traces and axes of the timeline's signal lanes, which lie below the scores.
import { formatSignalValue, getSignalLabel, isAngle } from "./signals.js";

/**
 * @import { Signal } from "./signals.js"
 * @typedef {{ name: string, signals: Record<string, (number | null)[]> }} PersonLane
 * @typedef {{ edges: number[], cuts: number[], signals: Signal[], lanes: PersonLane[] }} LaneData
 * @typedef {[time: number, value: number]} Point
 */

const LANE_TITLE_HEIGHT = 26;
const LANE_PLOT_HEIGHT = 40;
const LANE_HEIGHT = LANE_TITLE_HEIGHT + LANE_PLOT_HEIGHT;
const FIRST_AXIS_NUMBER = 3; // after the people's rows and the scores
const LANE_GRID_COLOUR = "rgba(128, 138, 155, 0.22)";
const ACTION_UNIT_STYLE = { colour: "#7478f2", limits: [0.25, 0.5, 1] };
const ANGLE_STYLE = { colour: "#12a0a0", limits: [15, 30, 45, 60, 90, 180] };

/** @param {Signal} signal */
const getLaneStyle = (signal) => (isAngle(signal) ? ANGLE_STYLE : ACTION_UNIT_STYLE);

/**
 * Splits `values` at gaps and cuts. A run reaches its bins' outer edges, so one bin is visible too.
 * @param {(number | null)[]} values one per bin
 * @param {LaneData} data
 */
function splitIntoRuns(values, { edges, cuts }) {
  const cutKeys = new Set(cuts.map((time) => time.toFixed(3)));
  /** @param {number} bin */
  const isJoinedToPrevious = (bin) =>
    (values[bin - 1] ?? null) !== null &&
    (values[bin] ?? null) !== null &&
    !cutKeys.has(edges[bin].toFixed(3));
  /** @type {Point[][]} */
  const runs = [];
  values.forEach((value, bin) => {
    if (value === null) return;
    if (!isJoinedToPrevious(bin)) runs.push([[edges[bin], value]]);
    const run = runs[runs.length - 1];
    run.push([(edges[bin] + edges[bin + 1]) / 2, value]);
    if (!isJoinedToPrevious(bin + 1)) run.push([edges[bin + 1], value]);
  });
  return runs;
}

/**
 * Plotly's `x` and `y`, with null after each run.
 * @param {number[][][]} runs
 */
function toCoordinates(runs) {
  const points = runs.flatMap((run) => [...run, [null, null]]);
  return { x: points.map(([time]) => time), y: points.map(([, value]) => value) };
}

export class SignalLanes {
  #data;
  #signals;
  #values;

  /**
   * @param {LaneData} data
   * @param {string | undefined} personName
   * @param {string[]} signalNames
   */
  constructor(data, personName, signalNames) {
    const values = data.lanes.find(({ name }) => name === personName)?.signals ?? {};
    this.#data = data;
    this.#values = values;
    this.#signals = data.signals
      .filter(({ name }) => signalNames.includes(name) && name in values)
      .toSorted((a, b) => Number(isAngle(a)) - Number(isAngle(b)));
  }

  /** In pixels. */
  get height() {
    return LANE_HEIGHT * this.#signals.length;
  }

  /** The id of the lowest y axis, to which the time axis is anchored. */
  get bottomAxis() {
    return `y${FIRST_AXIS_NUMBER + this.#signals.length - 1}`;
  }

  /** @param {(seconds: number) => string} formatTime */
  buildTraces(formatTime) {
    return this.#signals.flatMap((signal, index) => {
      const { colour } = getLaneStyle(signal);
      const runs = splitIntoRuns(this.#values[signal.name], this.#data);
      // Plotly's "tozeroy" fill would bridge the gaps, so each run is its own polygon.
      const polygons = runs.map((run) => [[run[0][0], 0], ...run, [run[run.length - 1][0], 0]]);
      const line = toCoordinates(runs);
      const text = line.y.map((value, point) =>
        value === null
          ? ""
          : `${formatTime(line.x[point] ?? 0)} · ${formatSignalValue(signal, value)}`,
      );
      const common = { yaxis: `y${FIRST_AXIS_NUMBER + index}`, mode: "lines" };
      const fill = { fill: "toself", fillcolor: `${colour}38`, line: { width: 0 } };
      const stroke = { name: signal.name, line: { color: colour, width: 1.6 } };
      return [
        { ...common, ...fill, ...toCoordinates(polygons), hoverinfo: "skip" },
        { ...common, ...stroke, ...line, text, hoverinfo: "text" },
      ];
    });
  }

  /**
   * The layout's `yaxis3` and following.
   * @param {number} plotHeight of the whole plot area, in pixels
   */
  buildAxes(plotHeight) {
    const entries = this.#signals.map((signal, index) => {
      const bottom = this.#getBottom(index);
      const limit = this.#computeLimit(signal);
      const ticks = [isAngle(signal) ? -limit : 0, limit];
      const margin = 0.03 * (ticks[1] - ticks[0]);
      const axis = {
        domain: [bottom / plotHeight, (bottom + LANE_PLOT_HEIGHT) / plotHeight],
        range: [ticks[0] - margin, ticks[1] + margin],
        fixedrange: true,
        tickvals: ticks,
        ticktext: ticks.map((tick) => (isAngle(signal) ? formatSignalValue(signal, tick) : tick)),
        tickfont: { size: 11 },
        ticklabelstandoff: 6,
        gridcolor: LANE_GRID_COLOUR,
        zeroline: isAngle(signal),
        zerolinecolor: LANE_GRID_COLOUR,
      };
      return [`yaxis${FIRST_AXIS_NUMBER + index}`, axis];
    });
    return Object.fromEntries(entries);
  }

  /**
   * Each lane's label, and its `y` as a fraction of `plotHeight`.
   * @param {number} plotHeight
   */
  listTitles(plotHeight) {
    return this.#signals.map((signal, index) => ({
      text: getSignalLabel(signal),
      y: (this.#getBottom(index) + LANE_PLOT_HEIGHT) / plotHeight,
    }));
  }

  /** @param {number} index */
  #getBottom(index) {
    return this.height - LANE_HEIGHT * (index + 1);
  }

  /**
   * The same for everybody, so that people can be compared.
   * @param {Signal} signal
   */
  #computeLimit(signal) {
    const values = this.#data.lanes.flatMap((lane) => lane.signals[signal.name]);
    const { limits } = getLaneStyle(signal);
    const fits = (/** @type {number} */ limit) => values.every((v) => Math.abs(v ?? 0) <= limit);
    return limits.find(fits) ?? Math.max(...limits);
  }
}
