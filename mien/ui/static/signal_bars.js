// One face's action units and head angles as bars. An angle's bar starts at the centre.
import { el, write } from "./dom.js";
import { ESTIMATE_NOTE, formatSignalValue, getSignalLabel, isAngle } from "./signals.js";

/**
 * @import { Signal } from "./signals.js"
 * @typedef {Record<string, any>} FaceValues by signal name, or nested under `action_units`
 */

const FULL_BAR_DEGREES = 60;
const MIRRORED_SIGNALS = ["head_turn", "head_roll"];

export class SignalBars {
  #rows;

  /**
   * @param {Signal[]} signals
   * @param {{ title?: string, isOpen?: boolean }} options of the <details> that holds the bars
   */
  constructor(signals, { title = "Action units and pose", isOpen = false } = {}) {
    this.#rows = signals.map((signal) => {
      const [fill, number] = [el("i"), el("span.number")];
      const label = el("span", {}, getSignalLabel(signal));
      return { signal, fill, number, cell: el(".signal", {}, label, el(".bar", {}, fill), number) };
    });
    const listCells = (/** @type {boolean} */ areAngles) =>
      this.#rows.filter(({ signal }) => isAngle(signal) === areAngles).map(({ cell }) => cell);
    const bars = el(
      ".signal-bars",
      {},
      el(".action-units", {}, listCells(false)),
      el(".angles", {}, listCells(true)),
      el("p.muted", {}, ESTIMATE_NOTE),
    );
    this.element = el("details.signals", { open: isOpen }, el("summary.muted", {}, title), bars);
  }

  /**
   * @param {FaceValues} values
   * @param {boolean} isMirrored whether the picture is shown mirrored
   */
  showValues(values, isMirrored = false) {
    for (const { signal, fill, number } of this.#rows) {
      const value = values.action_units?.[signal.name] ?? values[signal.name] ?? null;
      const shown = isMirrored && MIRRORED_SIGNALS.includes(signal.name) ? -value : value;
      const fraction = isAngle(signal) ? shown / FULL_BAR_DEGREES : shown;
      fill.style.transform = `scaleX(${Number(fraction).toFixed(2)})`;
      write(number, value === null ? "–" : formatSignalValue(signal, shown));
    }
    return this;
  }
}
