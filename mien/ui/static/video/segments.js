// Marking, importing and removing named segments.
import { upload } from "../api.js";
import { dropZone, el, onSubmit } from "../dom.js";
import { clock } from "../timeline.js";
import { NUDGE_S } from "./player.js";

export class Segments {
  constructor(ui, viewer) {
    Object.assign(this, { ui, viewer });
    const { title, start, end } = ui.segmentForm.elements;
    // Rounded down, so that the frame on screen starts the segment.
    const here = () => clock(Math.floor((viewer.player.time - NUDGE_S) * 1000 + 1e-6) / 1000, 3);
    const showMessages = (messages) => ([ui.segmentNotes.textContent, ui.segmentNotes.hidden] = [messages.join(" "), !messages.length]);
    ui.markStart.onclick = () => (start.value = here());
    ui.markEnd.onclick = () => (end.value = here());
    onSubmit(ui.segmentForm, async () => {
      if (!(await viewer.edit("add_segment", { name: title.value, start: start.value, end: end.value }, showMessages))) return;
      [title.value, start.value, end.value] = ["", end.value, ""];
    });
    dropZone(ui.segmentFile, viewer.guard(async (file) => void viewer.edit("import_segments", { path: await upload(file) }, showMessages)));
  }

  show() {
    const { ui, viewer } = this;
    const rows = viewer.info.segments.map((segment) => el(".row.entry", {},
      el(".grow.title", {}, el("h3", {}, segment.name)),
      el("span.muted.number", {}, `${clock(segment.start, 1)} to ${clock(segment.end, 1)}`),
      el("button.small", { ariaLabel: `Go to ${segment.name}`, onclick: () => viewer.player.seek(segment.start + NUDGE_S) }, "Go to"),
      el("button.small.quiet.host-only", { ariaLabel: `Remove ${segment.name}`, onclick: () => viewer.edit("remove_segment", segment) }, "Remove")));
    const hint = "Name parts such as the opening or the questions, and summary.csv gives each its own figures.";
    ui.segments.replaceChildren(...(rows.length ? rows : [el("p.muted", {}, hint)]));
  }
}
