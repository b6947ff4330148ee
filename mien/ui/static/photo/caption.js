// The description, and the heat map of where the captioner looked for each word.
import { follow, jobProgress } from "../api.js";
import { el } from "../dom.js";

const QUICK_NOTE = "Point at a word, or tap it, to see where the model looked. "
  + "The quick captioner knows children, dogs and sport; for portraits and debates, try the detailed one.";
const DETAILED_NOTE = "The scene was written by SmolVLM, which can invent details.";

/** A caption job reports progress only while it downloads its model. */
export const isDownloading = (job) => job.progress > 0 && job.progress < 1;

export function captionProgress(job) {
  if (isDownloading(job)) return `Downloading the captioner, once: ${jobProgress(job)}`;
  return job.state === "waiting" && job.ahead ? jobProgress(job) : "Writing a caption…";
}

/** Resolves to the caption, or to null if `signal` fired. The job is then dropped. */
export async function awaitCaption(call, job, onProgress, signal) {
  const caption = await follow(call, job, onProgress, signal);
  if (signal.aborted && job.key) call("cancel_job", { key: job.key }).catch(() => {});
  return caption;
}

export async function showCaption(ui, call, job, signal) {
  if (!signal.aborted) {
    ui.description.replaceChildren();
    ui.captionError.hidden = ui.others.hidden = ui.heat.hidden = true;
  }
  const showProgress = (status) => {
    ui.captionNote.textContent = captionProgress(status);
    ui.download.hidden = !isDownloading(status);
    ui.download.value = status.progress;
  };
  const caption = await awaitCaption(call, job, showProgress, signal).catch((error) => error);
  if (signal.aborted || !caption) return;
  ui.download.hidden = true;
  if (caption instanceof Error) {
    ui.captionNote.textContent = "";
    ui.captionError.textContent = `No description: ${caption.message}`;
    ui.captionError.hidden = false;
    return;
  }
  const { text, description, alternatives, attention } = caption;
  const words = text.split(" ").flatMap((word, i) => [i > 0 && " ", wordWithHeat(ui.heat, word, attention[i])]);
  ui.description.append(...words.filter(Boolean), description.slice(text.length));
  ui.captionNote.textContent = attention.length ? QUICK_NOTE : DETAILED_NOTE;
  ui.alternatives.replaceChildren(...alternatives.map((other) => el("li", {}, other)));
  ui.others.hidden = !alternatives.length;
}

function wordWithHeat(canvas, word, cells) {
  if (!cells) return word;
  const hide = () => (canvas.hidden = true);
  const show = () => {
    // One pixel per cell, which the browser smooths: warm where it looked, and dark elsewhere.
    const pixels = cells.flatMap((share) => [255 * share, 190 * share ** 2, 30, 205 - 115 * share]);
    canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), canvas.width), 0, 0);
    canvas.hidden = false;
  };
  return el("span.word", { tabIndex: 0, onmouseenter: show, onfocus: show, onmouseleave: hide, onblur: hide }, word);
}
