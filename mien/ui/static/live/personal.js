// The Personalise card: captures, the fit and its report, and managing the model.
import { follow, jobProgress, root, upload } from "../api.js";
import { dropZone, el, percent } from "../dom.js";
import { saveLink } from "../save.js";
import { table } from "../table.js";

/** `live` gives `capture(expressions, onCaptured)` and `modelChanged()`. */
export function personalCard(ui, call, guard, live) {
  let status, lastFit = null;

  /** One thing at a time, after which the card shows what the server has. */
  const action = (handler) => guard(async (...args) => {
    ui.controls.disabled = ui.use.disabled = true;
    try {
      await handler(...args);
    } finally {
      ui.fitting.hidden = true;
      await refresh().finally(() => (ui.controls.disabled = ui.use.disabled = false));
    }
  });

  async function refresh() {
    status = await call("get_personal_status").catch((error) => {
      ui.reset.hidden = false; // the way out of damaged files
      throw error;
    });
    const captures = new Map(Object.entries(status.captures)), report = lastFit ?? status.report;
    ui.use.checked = status.on;
    ui.useLabel.hidden = ui.download.hidden = !status.exists;
    ui.fit.hidden = !captures.size;
    ui.fit.textContent = report ? "Fit again" : "Fit";
    ui.reset.hidden = !status.exists && !captures.size;
    ui.captures.replaceChildren(...status.labels.map((label) => tile(label, captures.get(label))));
    ui.report.replaceChildren(...(report ? describe(report, { ...status, outdated: status.outdated && !lastFit }) : [el("p", {}, "Your uploaded model is here.")]));
    ui.report.hidden = !report && !status.exists;
    ui.pitch.hidden = !ui.report.hidden;
  }

  function tile(label, taken) {
    const picture = taken ? el("img.portrait", { src: taken.picture, alt: "" }) : el("span.portrait", {}, "+");
    const name = `${taken ? "Redo" : "Capture"} ${label}`, removal = `Delete the ${label} capture`;
    const remove = action(async () => {
      const refit = await call("delete_capture", { expression: label });
      lastFit = null;
      await Promise.all([refresh(), live.modelChanged()]);
      if (refit) await followFit(refit);
    });
    return el(".capture", {},
      el("button.take", { title: name, ariaLabel: name, onclick: () => capture([label]) }, picture, label),
      taken && el("button.remove", { title: removal, ariaLabel: removal, onclick: remove }, "×"));
  }

  const fit = async () => followFit(await call("fit_personal"));

  async function followFit(started) {
    ui.report.hidden = true;
    ui.fitting.hidden = false;
    lastFit = await follow(call, started, (job) => {
      ui.fitText.textContent = `Fitting your model: ${jobProgress(job)}`;
      ui.fitBar.value = job.progress;
    });
    await live.modelChanged();
  }

  const capture = action(async (expressions) => (await live.capture(expressions, refresh)) && fit());
  const change = (request) => action(async (...args) => {
    if ((await request(...args)) === false) return;
    lastFit = null;
    await live.modelChanged();
  });

  ui.guided.onclick = () => capture(status?.labels ?? []);
  ui.quick.onclick = () => capture(["neutral"]);
  ui.fit.onclick = action(fit);
  ui.use.onchange = change(() => call("switch_personal", { on: ui.use.checked }));
  ui.reset.onclick = change(() => confirm("Delete your personal model and every captured crop?") && call("reset_personal"));
  ui.download.onclick = action(async () => saveLink(root + (await call("download_personal"))));
  dropZone(ui.upload, change(async (file) => {
    if (status?.exists && !confirm(`Replace your personal model with ${file.name}?`)) return false;
    await call("upload_personal", { path: await upload(file), name: file.name });
  }));
  action(async () => {
    await refresh();
    if (status.job) await followFit(status.job);
  })();
}

function describe({ better, before, after, expressions, warnings, baseline }, { exists, outdated }) {
  const rows = expressions.map((one) => [one.expression, percent(one.before), percent(one.after)]);
  if (rows.length > 1) rows.push(["Mean", percent(before), percent(after)]);
  const baselineName = baseline === "personal" ? "your earlier personal model" : "the general model";
  const fault = after > before ? "was no clear improvement" : `was no better than ${baselineName}`;
  const verdict = better
    ? `Your personal model reads your captures better than ${baselineName}.`
    : `The fit ${fault}, so ${exists ? "your personal model" : "the general one"} stays.`;
  return [
    el("p", {}, verdict),
    table(["Read correctly", "Before", "After"], rows, { total: true }),
    el("p.muted", {}, "Measured on the end of each capture, which the fit never saw. Expect less on another day."),
    ...warnings.map((text) => el("p.warning", {}, text)),
    outdated && el("p.warning", {}, "The general model has changed since your model was fitted. Fit again to build on it."),
  ].filter(Boolean);
}
