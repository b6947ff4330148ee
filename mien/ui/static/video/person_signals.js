// The lines of a person's card that give blinks, and the means of the action units and head pose.
import { el, plural } from "../dom.js";
import { SignalBars } from "../signal_bars.js";

/**
 * @import { Signal } from "../signals.js"
 * @typedef {object} PersonStatistics
 * @property {number | null} measurable_time
 * @property {number | null} blinks
 * @property {number} blink_time
 * @property {number | null} blinks_per_minute
 * @property {Record<string, number | null>} signal_means
 */

/** @type {Set<string>} the people whose means are expanded, since every edit redraws the cards */
const expandedNames = new Set();

/**
 * @param {string} name
 * @param {PersonStatistics} statistics
 * @param {Signal[]} signals
 * @param {(seconds: number) => string} formatDuration
 */
export function createSignalLines(name, statistics, signals, formatDuration) {
  const { blinks, blink_time: blinkTime, blinks_per_minute: rate } = statistics;
  if (!signals.length || !statistics.measurable_time) return [];
  const blinkText =
    rate === null
      ? "Too little footage to count blinks"
      : `${plural(blinks, "blink")} in ${formatDuration(blinkTime)}: ${rate.toFixed(1)} a minute`;
  const title = "Mean action units and pose";
  const bars = new SignalBars(signals, { title, isOpen: expandedNames.has(name) });
  const details = bars.showValues(statistics.signal_means).element;
  details.firstChild.ariaLabel = `${title} of ${name}`;
  details.ontoggle = () => (details.open ? expandedNames.add(name) : expandedNames.delete(name));
  return [el("p.muted", {}, blinkText), details];
}
