// The export page: the split's balance, downloads, import, and deleting a source's labels.
import { follow, jobProgress, root, upload } from "../api.js";
import { dropZone, el, plural } from "../dom.js";
import { keptForm } from "../memory.js";
import { notes, table } from "../table.js";

export class Files {
  constructor(ui, call, guard) {
    Object.assign(this, { ui, call, guard, turn: 0 });
    const keep = keptForm(ui.split, "label.split");
    ui.split.onsubmit = (event) => event.preventDefault();
    ui.split.onchange = guard(async () => (await this.refresh(), keep()));
    ui.export.onclick = guard(() => this.#export().finally(() => (ui.export.disabled = false)));
    dropZone(ui.import, guard(async (file) => {
      ui.importStatus.textContent = `Importing ${file.name}…`;
      const counts = await upload(file).then((path) => call("import_file", { path })).finally(() => (ui.importStatus.textContent = ""));
      const outcomes = Object.entries(counts).filter(([, count]) => count).map(([what, count]) => `${plural(count, "label")} ${what}`);
      ui.importStatus.textContent = `${file.name}: ${outcomes.join(", ")}.`;
      await this.refresh();
    }));
  }

  get split() {
    return Object.fromEntries([...new FormData(this.ui.split)].map(([name, value]) => [name, value.replace(",", ".").trim() || "0"]));
  }

  async refresh() {
    const { ui } = this, turn = ++this.turn;
    ui.downloads.replaceChildren();
    ui.exportStatus.textContent = "";
    const { classes, totals, groups, notes: said, sources } = await this.call("preview_split", { split: this.split }).catch((error) => {
      if (turn === this.turn) ui.balance.replaceChildren();
      throw error;
    });
    if (turn !== this.turn) return;
    const rows = [...Object.entries(classes), [`All, in ${plural(groups, "group")}`, totals]].map(([name, counts]) => [name, ...Object.values(counts)]);
    ui.balance.replaceChildren(
      groups ? table(["Label", ...Object.keys(totals)], rows, { total: true }) : el("p.empty", {}, "No labels to split yet."), notes(said));
    ui.export.disabled = !sources.some(([, , count]) => count);
    ui.sources.replaceChildren(...(sources.length ? sources.map((source) => this.#sourceRow(source)) : [el("p.empty", {}, "Nothing yet.")]));
  }

  #sourceRow([source, videoName, count]) {
    const name = source === "photos" ? "Your photos" : videoName;
    const question = `Delete ${plural(count, "answer")} by all annotators on “${name}”, with the stored faces? This cannot be undone.`;
    const onclick = this.guard(async () => confirm(question) && (await this.call("delete_labels", { source }), this.refresh()));
    return el(".row.entry", {},
      el(".grow.title", {}, el("h3", { title: name }, name), el("p.muted", {}, plural(count, "answer"))),
      el("button.small.quiet.host-only", { onclick, ariaLabel: `Delete the labels of ${name}` }, "Delete"));
  }

  async #export() {
    const { ui, call } = this;
    ui.export.disabled = true;
    const job = await call("start_export", { split: this.split });
    const { links, notes: said } = await follow(call, job, (now) => (ui.exportStatus.textContent = jobProgress(now)))
      .finally(() => (ui.exportStatus.textContent = ""));
    ui.exportStatus.textContent = "The zip has everything, with the pictures.";
    ui.balance.replaceChildren(ui.balance.firstChild ?? "", notes(said));
    ui.downloads.replaceChildren(...links.map(([name, link]) => el("a.button", { href: root + link, download: name }, name)));
    ui.downloads.firstChild.click();
  }
}
