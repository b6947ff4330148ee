// The labelling page: its settings start rounds on the desk, and its counts follow the saves.
import { upload } from "../api.js";
import { dropZone, el, errorsIn, onSubmit, plural } from "../dom.js";
import { barCells } from "../faces.js";
import { clock } from "../timeline.js";
import { Desk } from "./desk.js";
import { keptForm, recall } from "../memory.js";
import { Round } from "./round.js";

const COUNTS_EVERY_MS = 700;
const isSettling = (order) => order === "settle" || order === "settled";
const option = (value, textContent = value) => el("option", { value, textContent });

export class Work {
  constructor(ui, call, guard, outbox) {
    Object.assign(this, { ui, call, guard, outbox, form: ui.settings.elements, turn: 0 });
    const { form } = this;
    this.keep = keptForm(ui.settings, "label.settings");
    this.wantedSource = recall("label.settings")?.source;
    this.desk = new Desk(ui, {
      call, guard,
      suggests: () => form.suggest.checked,
      toggleSuggestions: () => form.suggest.disabled || form.suggest.click(),
      addEvent: () => ui.addEvent.elements.at.focus(),
    });
    ui.settings.onsubmit = (event) => event.preventDefault();
    ui.settings.onchange = guard(async ({ target }) => {
      if (target.type === "file") return;
      ui.desk.focus({ preventScroll: true });
      if (target !== form.suggest) return this.restart();
      this.keep();
      this.desk.show();
    });
    onSubmit(ui.welcome, guard(({ annotator }) => ((form.annotator.value = annotator.value), this.restart())));
    onSubmit(ui.addEvent, guard(async ({ person, at }) => {
      const { round } = this.desk, offer = await call("add_event", { source: round.wishes.source, person: person.value, at: at.value });
      round.insert({ ...offer, isAdded: true });
      at.value = "";
      ui.desk.focus({ preventScroll: true });
    }));
    dropZone(ui.photos, guard((_, files) => this.#addPhotos(files)));
    ui.editLabels.onclick = () => ((ui.labelForm.elements.labels.value = this.labels.join("\n")), ui.labelDialog.showModal());
    ui.labelClose.onclick = () => ui.labelDialog.close();
    onSubmit(ui.labelForm, errorsIn(ui.labelError)(async ({ labels }) => {
      await call("set_labels", { task: form.task.value, labels: labels.value.split("\n") });
      ui.labelDialog.close();
      await guard(() => this.restart())();
    }));
  }

  /** Takes in what other tabs have added. A newly analysed video comes up by itself. */
  async refresh() {
    const { ui, form } = this, { analyses, hasPhotos, annotators } = await this.call("list_sources");
    const part = ({ start, end }) => (start || end ? `, from ${clock(start)}` : "");
    const sources = [...analyses.map(({ id, name, settings }) => option(id, name + part(settings))), ...(hasPhotos ? [option("photos", "Your photos")] : [])];
    const known = [...form.source.options].map(({ value }) => value), ids = sources.map(({ value }) => value);
    const added = known.length ? ids.find((id) => !known.includes(id)) : null;
    const chosen = [this.wantedSource, added, form.source.value].find((id) => ids.includes(id)) ?? ids[0] ?? "";
    form.source.replaceChildren(...(sources.length ? sources : [option("", "Nothing yet")]));
    [form.source.value, this.wantedSource] = [chosen, null];
    ui.annotators.replaceChildren(...annotators.map((name) => option(name)));
    await this.restart();
  }

  /** The next refresh starts on this footage and task. */
  choose({ source, task }) {
    [this.wantedSource, this.form.task.value] = [source, task];
    if (isSettling(this.form.order.value)) this.form.order.value = "uncertain";
  }

  settle(task, order) {
    [this.form.task.value, this.form.order.value] = [task, order];
  }

  async restart() {
    const { ui, form, desk } = this, turn = ++this.turn;
    const { order, ...wishes } = this.#wishes(), { source, task, annotator } = wishes;
    this.keep();
    ui.welcome.hidden = Boolean(annotator);
    ui.desk.hidden = !annotator;
    ui.counts.hidden = !annotator || !source;
    ui.addEvent.hidden = ui.editLabels.disabled = true;
    ui.settingsNote.textContent = "";
    this.#showCounts({ classes: [], people: [] });
    if (!annotator) return desk.clear("");
    if (source === "") return desk.clear("Analyse a clip in the Video tab, or add photos, and their faces appear here.");
    desk.clear("Preparing the queue…");
    await this.outbox.emptied();
    const start = await this.call("begin_round", { source, task, annotator }).catch((error) => {
      if (turn === this.turn) desk.clear("This footage cannot be labelled now.");
      throw error;
    });
    if (turn !== this.turn) return;

    const person = start.people.includes(form.person.value) ? form.person.value : "";
    form.person.replaceChildren(option("", "Everybody"), ...start.people.map((name) => option(name)));
    form.person.value = person;
    form.person.disabled = !start.people.length;
    const eventPerson = ui.addEvent.elements.person, previous = source === this.eventSource && eventPerson.value;
    eventPerson.replaceChildren(option("", "Whoever is on screen"), ...start.people.map((name) => option(name)));
    eventPerson.value = person || (start.people.includes(previous) ? previous : "");
    this.eventSource = source;
    ui.addEvent.hidden = task !== "event" || !start.people.length;
    ui.editLabels.disabled = false;
    if (start.isStale) ui.settingsNote.textContent = "The suggestions are from the model in use. The order still follows the model that made this analysis, until you analyse the video again.";
    Object.assign(this, { labels: start.labels, palette: start.palette });
    const recent = start.recent
      .filter(({ answer }) => order !== "grid" && order !== "settled" && (order !== "sample" || answer.how === "sample"))
      .map((offer) => ({ ...offer, isRecent: true, isAdded: offer.answer.how === "added" }));
    const asked = { ...wishes, person, order }, rescore = start.isStale && order !== "sample";
    desk.open(new Round(this.call, this.outbox, asked, recent, rescore, () => desk.show()), { ...start, order });
    this.#showCounts({ classes: [], people: [] });
    this.count(0);
  }

  /** Refreshes the counts soon, once for any number of calls until then. */
  count(delay = COUNTS_EVERY_MS) {
    this.isStale = true;
    this.counting ??= setTimeout(async () => {
      const { round } = this.desk, { source, task, annotator } = round?.wishes ?? {};
      this.isStale = false;
      const counts = source && (await this.call("get_label_counts", { source, task, annotator }).catch(() => null));
      if (counts && round === this.desk.round) this.#showCounts(counts);
      this.counting = null;
      if (this.isStale) this.count();
    }, delay);
  }

  /** The settings as the server takes them, after switching off those that do not apply. */
  #wishes() {
    const { ui, form } = this, isPhotos = form.source.value === "photos" && !isSettling(form.order.value);
    if (isPhotos || !form.task.value) form.task.value = "frame";
    const grid = form.order.querySelector("[value=grid]");
    grid.disabled = form.task.value === "event";
    if ((grid.disabled && grid.selected) || !form.order.value) form.order.value = "uncertain";
    const order = form.order.value, isBlind = order === "sample" || isSettling(order);
    form.task.disabled = isPhotos;
    form.source.disabled = isSettling(order);
    form.suggest.disabled = isBlind || order === "grid";
    form.skipAlike.disabled = isBlind || isPhotos || form.task.value === "event";
    ui.sampleNote.hidden = order !== "sample";
    return {
      source: isSettling(order) ? null : form.source.value, task: form.task.value, annotator: form.annotator.value.trim(),
      order, skip_duplicates: form.skipAlike.checked, seed: (form.seed.value = Math.abs(parseInt(form.seed.value.slice(0, 9))) || 0),
    };
  }

  #showCounts({ classes, people }) {
    const { ui } = this, counts = new Map([...(this.labels ?? []).map((label) => [label, 0]), ...classes]);
    const bars = (palette, rows) =>
      barCells(palette, rows, { most: Math.max(1, ...rows.map(([, count]) => count)), text: (count) => count.toLocaleString("en") });
    ui.total.textContent = plural(classes.reduce((sum, [, count]) => sum + count, 0), "answer");
    ui.classCounts.replaceChildren(...bars(this.palette, [...counts]));
    ui.personCounts.replaceChildren(...bars([], people));
  }

  async #addPhotos(files) {
    const faults = [];
    this.ui.desk.focus({ preventScroll: true });
    for (const [index, file] of files.entries()) {
      this.ui.settingsNote.textContent = `Looking for faces in photo ${index + 1} of ${files.length}…`;
      await upload(file).then((path) => this.call("upload_photo", { path, name: file.name })).catch((error) => faults.push(error.message));
    }
    if (faults.length < files.length) this.wantedSource = "photos";
    await this.refresh();
    if (faults.length) throw new Error(faults.slice(0, 3).join(" · ") + (faults.length > 3 ? ` · and ${faults.length - 3} more` : ""));
  }
}
