import { upload } from "../api.js";
import { errorsIn, parts, plural } from "../dom.js";
import { runBatch } from "./batch.js";
import { showCaption } from "./caption.js";
import { onPhotos } from "./inputs.js";
import { showFaces } from "./result.js";

export function start(root, call) {
  const ui = parts(root), guard = errorsIn(ui.error);
  let current, repeat;

  /** Runs `work(signal)` in place of whatever ran before, and again if the captioner is changed. */
  const run = guard(async (work) => {
    current?.abort();
    const { signal } = (current = new AbortController());
    repeat = () => run(work);
    ui.result.hidden = ui.batch.hidden = true;
    ui.status.textContent = "";
    try {
      await work(signal);
    } catch (error) {
      if (signal.aborted) return;
      ui.status.textContent = "";
      throw error;
    }
  });
  const analyse = async (file, more) => call("analyse_upload", { path: await upload(file), style: ui.style.value, ...more });

  const one = (name, request) => run(async (signal) => {
    ui.status.textContent = "Looking for faces…";
    const result = await request();
    if (!signal.aborted) await showFaces(ui, result);
    if (!signal.aborted) {
      ui.status.textContent = `${name}: ${plural(result.faces.length, "face")}`;
      ui.drop.classList.add("compact");
      ui.result.hidden = false;
    }
    await showCaption(ui, call, result.job, signal);
  });

  onPhotos(root, ui, guard, (files) => {
    if (files.length === 1) one(files[0].name, () => analyse(files[0]));
    else run((signal) => runBatch(ui, call, guard, files, (file) => analyse(file, { thumbnail: true }), signal));
  });
  ui.example.onclick = () => one("Synthetic example", () => call("analyse_example", { style: ui.style.value }));
  ui.example.disabled = ui.camera.disabled = false; // until now, a click would have been lost
  // A batch is not run again: that would throw away a table that may not be saved yet.
  ui.style.onchange = () => ui.batch.hidden && repeat?.();
}
