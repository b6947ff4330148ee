// The wording of each `unmeasurable_reason`.

/** @typedef {string | null | undefined} Reason */

/** @type {Map<Reason, { label: string, sentence: string }>} */
const REASONS = new Map([
  ["small", { label: "too small", sentence: "This face is too small to measure." }],
  ["dark", { label: "too dark", sentence: "This face is too dark to measure." }],
  [
    "turned",
    { label: "turned away", sentence: "This face is turned or tilted too far to measure." },
  ],
  ["occluded", { label: "covered", sentence: "Part of this face is hidden." }],
  ["still", { label: "a photograph", sentence: "This face is a photograph on screen." }],
]);

/** @param {Reason} reason */
export const getReasonLabel = (reason) => REASONS.get(reason)?.label ?? "not measurable";

/** @param {Reason} reason */
export const getReasonSentence = (reason) =>
  REASONS.get(reason)?.sentence ?? "This face cannot be measured.";

/**
 * Such as "Not measurable: turned away 3.2 s · covered 0.4 s", or "" if all was measurable.
 * @param {Record<string, number>} secondsByReason
 * @param {(seconds: number) => string} formatDuration
 */
export function describeUnmeasurableTime(secondsByReason, formatDuration) {
  const parts = Object.entries(secondsByReason)
    .filter(([, seconds]) => seconds > 0)
    .sort((a, b) => b[1] - a[1])
    .map(
      ([reason, seconds]) => `${getReasonLabel(reason)} ${formatDuration(Math.max(seconds, 0.1))}`,
    );
  return parts.length ? `Not measurable: ${parts.join(" · ")}` : "";
}
