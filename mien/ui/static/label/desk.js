// The labelling desk: shows a round's present item, and turns keys and buttons into answers.
import { el, plural } from "../dom.js";
import { drawBoxes, phrase, scoreBars } from "../faces.js";
import { clock, colourOf } from "../timeline.js";
import { bindKeys, keyButton, LABEL_KEYS } from "./keys.js";
import { Loop, MARK_KEYS } from "./loop.js";
import { timestampAfter } from "./round.js";
import { ACCEPT_KEY, UnitSuggestion } from "./unit_suggestion.js";

const GRID_SIZE = 18;
const HOW = { sample: "sample", grid: "grid", settle: "settled", settled: "settled" };

export class Desk {
  /** `host` has `call`, `guard`, `suggests()`, `toggleSuggestions()` and `addEvent()`. */
  constructor(ui, host) {
    Object.assign(this, { ui, host, round: null, keys: new Map() });
    this.loop = new Loop(ui, (mark, step) => this.#moveMark(mark, step));
    bindKeys(ui.desk, () => this.keys);
    const setUnits = (units) => {
      this.#draft().units = units;
      this.#saveDraft();
      this.show();
    };
    ui.units.oninput = () => setUnits(ui.units.value);
    this.unitSuggestion = new UnitSuggestion(ui.unitSuggestion, (query) => host.call("get_unit_suggestion", query), {
      onAccept: setUnits, onShown: () => (this.round.current.sawSuggestion = true),
    });
    ui.units.onkeydown = (event) => {
      if (["Enter", "Escape"].includes(event.key)) ui.desk.focus({ preventScroll: true });
    };
  }

  /** Shows a message in place of a round. */
  clear(message) {
    if (this.round) this.round.open = false;
    this.round = null;
    this.keys = new Map();
    this.#showOnly(message);
    this.ui.controls.hidden = true;
  }

  open(round, { labels, palette, order }) {
    const { ui, host } = this, isEvent = round.wishes.task === "event", isGrid = order === "grid";
    Object.assign(this, { round, labels, palette, order, isEvent, isGrid, keys: new Map() });
    const add = (key, text, act, colour) => (this.keys.set(key, act), keyButton(key, text, act, colour));
    const step = (by) => round.moveTo(round.at + (isGrid ? (by > 0 ? this.#page().length : -GRID_SIZE) : by));
    ui.labelKeys.replaceChildren(...labels.map((label, index) => add(LABEL_KEYS[index], label, () => this.#give(label), colourOf(palette, label))));
    const canRun = !isEvent && !isGrid && round.wishes.source && round.wishes.source !== "photos";
    ui.commands.replaceChildren(...[
      isGrid && (this.confirm = add("Enter", "Confirm page", () => this.confirm.disabled || this.#give(round.current?.scores[0][0]))),
      add("U", "Unclear", () => this.#give("unclear")),
      isEvent ? add("X", "Reject", () => this.#give("rejected")) : add("X", "Not a face", () => this.#give("not a face")),
      add("S", "Skip", () => step(1)),
      canRun && Object.assign(add("R", "Longer run", () => this.#stretchRun(1)), { title: "Let one label cover the next frames too" }),
      canRun && (this.shorter = add("E", "Shorter", () => this.#stretchRun(-1))),
      el("span.grow"),
      add("←", "Back", () => step(-1)),
      add("→", "Forward", () => step(1)),
      (this.undo = add("Z", "Undo", () => round.undo())),
      (this.redo = add("Y", "Redo", () => round.redo())),
    ].filter(Boolean));
    if (isGrid) this.confirm.classList.add("primary");
    this.keys.set("H", host.toggleSuggestions);
    if (isEvent) {
      for (const [key, mark, by] of MARK_KEYS) this.keys.set(key, () => this.#moveMark(mark, by));
      this.keys.set("A", () => ui.units.focus()).set("N", host.addEvent).set(ACCEPT_KEY, () => this.unitSuggestion.acceptSuggestion());
    }
    ui.controls.hidden = false;
    this.show();
  }

  show(heldMark) {
    const { ui, round } = this;
    if (!round) return;
    const item = round.current, page = this.#page();
    [this.undo.disabled, this.redo.disabled] = [!round.undos.length, !round.redos.length];
    if (this.shorter) this.shorter.hidden = !item?.run;
    ui.hint.textContent = "";
    this.visible = page.length && page.every((one) => one.pictures) ? page : [];
    ui.desk.dataset.item = this.visible.length ? item.id : "";
    if (!this.visible.length) return this.#showOnly(round.isFinished ? this.#farewell() : round.fault ?? "Reading the footage…");

    const left = round.remaining === null ? "" : `${round.remaining.toLocaleString("en")} to go`;
    Object.assign(ui.message, { hidden: true, textContent: "" });
    [ui.views.hidden, ui.grid.hidden] = [this.isGrid, !this.isGrid];
    ui.given.hidden = this.isGrid || !item.answer;
    if (this.isGrid) return this.#showGrid(page, left);
    ui.heading.textContent = item.person || item.name;
    ui.place.textContent = [!item.isPhoto && `${item.name} at ${clock(item.time, 2)}`, left].filter(Boolean).join(" · ");
    if (item.answer) {
      ui.given.textContent = `You said: ${item.answer.label}${item.answer.end > item.time && !this.isEvent ? ` (a run of ${(item.answer.end - item.time).toFixed(1)} s)` : ""}`;
      ui.given.style.borderColor = colourOf(this.palette, item.answer.label);
    }
    this.#showOpinion(item);
    ui.event.hidden = ui.phase.hidden = !this.isEvent;
    ui.scene.hidden = !item.pictures.scene;
    ui.crop.hidden = !item.pictures.crop;
    this.#showRun(item);
    if (this.isEvent) {
      if (!item.answer && this.#draft().units) ui.hint.textContent = "The action units are saved when you give a label.";
      if (ui.units.value !== this.#draft().units) ui.units.value = this.#draft().units;
      const { source } = round.wishes, isBlind = !source || this.order === "sample" || item.answer?.how === "sample";
      this.unitSuggestion.showSuggestion(!isBlind && this.host.suggests() ? { source, id: item.id, span: this.#draft().span } : null);
      return this.loop.show(item.pictures, this.#draft().span, heldMark);
    }
    const { face, scene, size, crop } = item.pictures;
    ui.face.src = face;
    if (!scene) return;
    [ui.scenePicture.src, ui.crop.src] = [scene, crop];
    ui.scene.style.setProperty("--shape", size[0] / size[1]);
    drawBoxes(ui.sceneBox, size, [{ box: item.box, colour: "#fff" }]);
  }

  #showOnly(message) {
    const { ui } = this;
    this.loop.stop();
    this.unitSuggestion.showSuggestion(null);
    ui.views.hidden = ui.grid.hidden = ui.run.hidden = ui.given.hidden = true;
    ui.heading.textContent = ui.place.textContent = ui.desk.dataset.item = "";
    Object.assign(ui.message, { hidden: false, textContent: message });
  }

  #farewell() {
    if (this.order === "settle") return "There are no open disagreements.";
    if (this.order === "settled") return "There are no more settlements to review.";
    const skipped = this.round.items.filter((item) => !item.answer).length;
    if (skipped) return `That was the last one. You skipped ${plural(skipped, "item")}; they come again in the next round.`;
    if (this.isEvent) return "No spotted event is left to review here. You can add one that was missed.";
    return "Nothing is left to label with these settings. Change them or the footage for more, or go on to Export or Retrain.";
  }

  /** The items that the next answer is for: one, or in the grid those that share a suggestion. */
  #page() {
    const { items, at } = this.round, ahead = items.slice(at, at + (this.isGrid ? GRID_SIZE : 1));
    const end = ahead.findIndex((item) => item.scores[0]?.[0] !== ahead[0].scores[0]?.[0]);
    return end < 0 ? ahead : ahead.slice(0, end);
  }

  #showOpinion(item) {
    const isShown = item.scores.length > 0 && this.host.suggests();
    item.sawSuggestion ||= isShown;
    const votes = item.votes.filter(({ how }) => how !== "settled" || !item.wasAnswered).map(({ annotator, label, start, end, units, how }) => el("span.chip", { style: { borderColor: colourOf(this.palette, label) } },
      [`${how === "settled" ? "Settled by " : ""}${annotator}: ${label}`, end > start && `${clock(start, 2)}–${clock(end, 2)}`, units && `AU ${units}`].filter(Boolean).join(" · ")));
    const title = votes.length ? "Your answer settles this" : isShown ? "The model suggests" : (item.answer || item.isAdded) && !item.scores.length ? "" : "The suggestion is hidden";
    this.ui.opinion.replaceChildren(el("p.muted", {}, title), scoreBars(this.palette, isShown ? item.scores : []), el(".row", {}, votes));
  }

  #showGrid(page, left) {
    const { ui } = this;
    this.confirm.disabled = !this.labels.includes(page[0].scores[0][0]);
    ui.heading.textContent = `Each of these ${phrase(page[0].scores[0][0])}, the model suggests`;
    ui.place.textContent = `Click any that do not belong, then confirm or choose another label · ${left}`;
    ui.grid.replaceChildren(...page.map((item) => {
      item.sawSuggestion = true;
      const onclick = () => ((item.isOut = !item.isOut), this.show());
      return el("button", { onclick, ariaPressed: `${!item.isOut}`, ariaLabel: `${item.person || item.name} at ${clock(item.time, 2)}` },
        el("img", { src: item.pictures.face, alt: "" }), item.answer && el("span.phase", {}, item.answer.label));
    }));
  }

  #showRun(item) {
    const { ui } = this, end = this.#draft().span[2];
    ui.run.hidden = !item.run;
    if (!item.run) return;
    ui.run.replaceChildren(...item.run.times.map((time, index) =>
      el("button", { ariaPressed: `${time <= end}`, onclick: () => ((this.#draft().span[2] = time), this.show()) },
        el("img", { src: item.run.frames[index], alt: "" }), el("span.muted.number", {}, `+${(time - item.time).toFixed(1)} s`))));
    ui.run.scrollLeft = ui.run.children[Math.max(0, item.run.times.findLastIndex((time) => time <= end))].offsetLeft - ui.run.clientWidth / 2;
    ui.hint.textContent = end > item.time ? `The next label covers this run of ${(end - item.time).toFixed(1)} s, and counts once.` : "";
  }

  /** The present item's times and action units, as they would be saved. */
  #draft(item = this.round.current) {
    const { answer } = item;
    return (item.draft ??= { span: answer ? [answer.start, answer.apex, answer.end] : [...item.span], units: (answer ?? item.votes.find(({ how }) => how === "settled") ?? item.before ?? item.votes[0])?.units ?? "" });
  }

  #isReady() {
    if (!this.visible.length && !this.round.isFinished) this.ui.hint.textContent = "That key was ignored, because no face was on screen yet.";
    return this.visible.length > 0;
  }

  #give(label) {
    if (!this.#isReady()) return;
    const at = timestampAfter(this.visible.flatMap((item) => [item.answer, item.before, ...item.votes])), { annotator } = this.round.wishes;
    const pairs = this.visible.filter((item) => !item.isOut).map((item) => {
      const { span: [start, apex, end], units } = this.#draft(item), earlier = item.answer;
      return [item, {
        item: item.id, annotator, label, start, apex, end, at, units,
        suggestion: item.scores[0]?.[0] ?? earlier?.suggestion ?? "",
        suggestion_shown: Boolean(item.sawSuggestion || earlier?.suggestion_shown),
        how: item.isRecent && earlier ? earlier.how : item.isAdded ? "added" : HOW[this.order] ?? "queue",
      }];
    });
    this.round.answer(pairs, this.visible.length);
  }

  #moveMark(mark, by) {
    if (!this.#isReady()) return;
    const item = this.round.current, draft = this.#draft(), span = Loop.moved(item.pictures.times, draft.span, mark, by);
    if (span) draft.span = span;
    else item.pictures = null; // the loop's edge: read more frames around the present marks
    if (span) this.#saveDraft();
    this.show(mark);
    this.round.fill();
  }

  /** A labelled event's times and action units are saved as they change; a new one's with its label. */
  #saveDraft() {
    const item = this.round.current, { span: [start, apex, end], units } = this.#draft();
    if (item.answer) this.round.amend(item, { start, apex, end, units, suggestion_shown: Boolean(item.sawSuggestion || item.answer.suggestion_shown) });
  }

  #stretchRun(by) {
    if (!this.#isReady()) return;
    const item = this.round.current;
    this.host.guard(async () => {
      item.run ??= await (item.runRequest ??= this.host.call("get_run_frames", { source: this.round.wishes.source, id: item.id }).finally(() => delete item.runRequest));
      const { span } = this.#draft(item), { times } = item.run;
      span[2] = (by > 0 ? times.find((time) => time > span[2]) : times.findLast((time) => time < span[2])) ?? span[2];
      this.show();
    })();
  }
}
