// The list of what the workspace holds.
import { jobProgress } from "../api.js";
import { dateAndTime, el, write } from "../dom.js";
import { invitation } from "../identity.js";
import { clock } from "../timeline.js";

let shownContent;

export function showLibrary(ui, { canOpenPaths, limits, credit, running, unanalysed, analyses }, go) {
  ui.pathForm.hidden = !canOpenPaths;
  ui.accepted.textContent = `MP4, MOV, MKV, WebM or MPEG-TS, up to ${limits}`;
  if (invitation) ui.libraryTitle.textContent = "Shared analyses";
  ui.credit.textContent = `About the example. ${credit}`;
  // While only the progress changes the rows stay, since a redraw would swallow a click.
  const details = running.map((job) => `Analysing · ${jobProgress(job)}`);
  const content = JSON.stringify([running.map(({ key }) => key), unanalysed, analyses]);
  if (content === shownContent) return details.forEach((text, i) => write(ui.library.children[i].querySelector("p"), text));
  shownContent = content;
  const rows = [
    ...running.map((job, i) => row(job.title, details[i], "Show", () => go.watch(job))),
    ...unanalysed.map(({ name, digest }) =>
      row(name, "Not analysed yet", "Analyse", () => go.configure(digest), () => go.remove("delete_video", { digest }))),
    ...analyses.map((entry) => {
      const { id, name, finished, reached, duration } = entry, remove = () => go.remove("delete_analysis", { id });
      return finished
        ? row(name, facts(entry), "Open", () => go.view(id), remove)
        : row(name, `Stopped at ${clock(reached)} of ${clock(duration)}`, "Resume", () => go.resume(id), remove);
    }),
  ];
  ui.library.replaceChildren(...(rows.length ? rows : [el("p.empty", {}, "Nothing yet. Each analysis is kept here, also after a restart.")]));
}

function facts({ settings: { start, end, ignore }, duration, created, model }) {
  const part = start || end ? `${clock(start)} to ${clock(end ?? duration)}` : clock(duration);
  return [part, ignore.length && "region ignored", model !== "shipped" && model, dateAndTime(created)].filter(Boolean).join(" · ");
}

function row(name, detail, verb, act, remove) {
  const question = `Delete “${name}” from the workspace? Names and segments are kept for a new analysis.`;
  return el(".row.entry", {},
    el(".grow.title", {}, el("h3", { title: name }, name), el("p.muted", {}, detail)),
    el(["Open", "Show"].includes(verb) ? "button.small" : "button.small.host-only", { onclick: () => act(), ariaLabel: `${verb} ${name}` }, verb),
    remove && el("button.small.quiet.host-only", { onclick: () => confirm(question) && remove(), ariaLabel: `Delete ${name}` }, "Delete"));
}
