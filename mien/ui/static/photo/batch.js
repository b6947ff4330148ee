// Several photos at once: a list that fills as they finish, and its CSV.
import { el, plural } from "../dom.js";
import { phrase, scoreBars } from "../faces.js";
import { saveBlob } from "../save.js";
import { SignalBars } from "../signal_bars.js";
import { awaitCaption, captionProgress, isDownloading } from "./caption.js";
import { getAppearance } from "./result.js";

const AT_ONCE = 3, SHOWN_SCORES = 3;

export async function runBatch(ui, call, guard, files, analyse, replaced) {
  const photos = [], rows = files.map(() => el("div", { hidden: true })), finished = new Set();
  const listIncomplete = () => [...files.keys()].filter((index) => !finished.has(index) || photos[index].error);

  const showCount = () => {
    const failed = photos.filter((photo) => photo.error).length, all = plural(files.length, "photo"), done = finished.size;
    ui.batchTitle.textContent = (done < files.length ? `${done} of ${all}` : all) + (failed ? `, ${failed} with a problem` : "");
    ui.batchProgress.value = done / files.length;
    ui.csv.disabled = !photos.length;
  };
  const showDownload = (job) => (ui.status.textContent = isDownloading(job) ? captionProgress(job) : "");
  const showRow = (index, photo) => {
    photos[index] = photo;
    rows[index].replaceWith((rows[index] = row(photo)));
    showCount();
  };

  /** The faces are shown first, and do not depend on the caption. */
  async function processPhoto(index, signal) {
    const photo = { faces: [], ...photos[index], file: files[index].name, error: undefined };
    finished.delete(index);
    try {
      const { picture, palette, signals, faces, job } = await analyse(files[index]);
      Object.assign(photo, { picture, palette, signals, faces });
      if (!replaced.aborted) showRow(index, photo);
      const caption = await awaitCaption(call, job, showDownload, signal);
      if (!caption) return;
      Object.assign(photo, { caption: caption.text, description: caption.description });
    } catch (error) {
      photo.error = error.message;
    }
    finished.add(index);
    if (!replaced.aborted) showRow(index, photo);
  }

  async function processIncomplete() {
    const stop = new AbortController(), signal = AbortSignal.any([replaced, stop.signal]), queue = listIncomplete();
    ui.stop.onclick = () => stop.abort();
    ui.stop.hidden = ui.batchProgress.hidden = false;
    ui.retry.hidden = ui.style.disabled = true;
    ui.status.textContent = "";
    showCount();
    await Promise.all(Array.from({ length: AT_ONCE }, async () => {
      while (queue.length && !signal.aborted) await processPhoto(queue.shift(), signal);
    }));
    if (replaced.aborted) return;
    const remaining = listIncomplete().length;
    ui.stop.hidden = ui.batchProgress.hidden = true;
    [ui.retry.hidden, ui.retry.textContent, ui.style.disabled] = [!remaining, `Retry ${plural(remaining, "photo")}`, false];
    ui.status.textContent = stop.signal.aborted ? "Stopped. The CSV has the photos below." : "";
  }

  ui.retry.onclick = guard(processIncomplete);
  ui.csv.onclick = guard(async () => {
    save(await call("export_photos", { photos: photos.filter(Boolean).map(({ picture, palette, signals, ...photo }) => photo) }));
  });
  ui.photos.replaceChildren(...rows);
  ui.drop.classList.add("compact");
  ui.batch.hidden = false;
  replaced.addEventListener("abort", () => (ui.style.disabled = false));
  await processIncomplete();
}

function row({ file, picture, palette, signals, faces, description, error }) {
  const problem = error && `${picture ? "No description: " : ""}${error.replace(`${file}: `, "")}`;
  const showFace = (face, i) => el(".stack.tight", {},
    el("p", {}, `Face ${i + 1}: ${phrase(getAppearance(face), face.unmeasurable_reason)}`),
    face.measurable && scoreBars(palette, Object.entries(face.scores).sort((a, b) => b[1] - a[1]).slice(0, SHOWN_SCORES)),
    face.measurable && new SignalBars(signals).showValues(face).element);
  return el(".entry.photo-row", {},
    picture ? el("img.portrait", { src: picture, alt: "" }) : el(".portrait"),
    el(".stack.tight.grow", {},
      el("h3", {}, file, picture && el("span.muted", {}, ` · ${plural(faces.length, "face")}`)),
      error ? el("p.warning", {}, problem) : el("p", {}, description),
      faces.length > 0 && el(".batch-faces", {}, faces.map(showFace))));
}

function save(csv) {
  saveBlob(new Blob(["\ufeff", csv], { type: "text/csv" }), "photos.csv"); // the mark tells Excel it is UTF-8
}
