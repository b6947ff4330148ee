// Names and number formats of the signals: action units and head angles.

/** @typedef {{ name: string, title: string, unit: string }} Signal */

export const ESTIMATE_NOTE = "Action units are estimates from 0 to 1, not FACS codes.";

/** @param {Signal} signal */
export const isAngle = (signal) => signal.unit === "degrees";

/**
 * Such as "AU12 lip corner puller" or "Head turn".
 * @param {Signal} signal
 */
export function getSignalLabel(signal) {
  const [title] = signal.title.split(",");
  return /^AU\d+$/.test(signal.name) ? `${signal.name} ${title.toLowerCase()}` : title;
}

/**
 * Such as "0.42", or "12° left" as seen in the picture.
 * @param {Signal} signal
 * @param {number} value
 */
export function formatSignalValue(signal, value) {
  if (!isAngle(signal)) return value.toFixed(2);
  const degrees = Math.round(Math.abs(value));
  const [negative, positive] = signal.name === "head_pitch" ? ["down", "up"] : ["left", "right"];
  return degrees ? `${degrees}° ${value < 0 ? negative : positive}` : "0°";
}
