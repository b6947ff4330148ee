// One round of labelling: the items in order, the place among them, and undo. Items and their
// pictures are fetched well ahead, so a key never waits for the server.
import { pause } from "../dom.js";

const ITEMS_AHEAD = 60, PICTURES_AHEAD = 48, PICTURES_BEHIND = 24, RETRY_MS = 1500;

/** The present time, or just after the latest of `answers` if another clock was ahead. */
export const timestampAfter = (answers) =>
  new Date(Math.max(Date.now(), ...answers.filter(Boolean).map(({ at }) => Date.parse(at) + 1))).toISOString();

export class Round {
  /** `wishes` are the arguments of the `list_candidates` action, and `recent` the answers of earlier visits. */
  constructor(call, outbox, wishes, recent, rescore, onChange) {
    Object.assign(this, { call, outbox, wishes, rescore, onChange, items: recent, at: recent.length, left: null, redos: [], fault: null, open: true });
    this.undos = recent.map((item) => [{ item, before: item.before, after: item.answer }]);
    this.fill();
  }

  get current() {
    return this.items[this.at];
  }

  get isFinished() {
    return !this.current && this.left === 0;
  }

  /** How many are still to do, or null before the server has said. */
  get remaining() {
    return this.left === null ? null : this.left + this.items.slice(this.at).filter((item) => !item.answer).length;
  }

  moveTo(index) {
    this.at = Math.max(0, Math.min(index, this.items.length));
    this.onChange();
    this.fill();
  }

  insert(offer) {
    const known = this.items.findIndex((item) => item.id === offer.id);
    if (known < 0) this.items.splice(this.at, 0, offer);
    this.moveTo(known < 0 ? this.at : known);
  }

  /** Gives each [item, answer] pair as one step for undo, and goes on past `count` items. */
  answer(pairs, count = 1) {
    const step = pairs.map(([item, after]) => ({ item, before: item.answer ?? (item.isRecent ? null : item.before), after }));
    if (step.length) this.undos.push(step);
    this.redos = [];
    this.#apply(step, "after");
    this.moveTo(this.at + count);
  }

  /** Saves new times or action units for an answered item. A series of these is one step for undo. */
  amend(item, changes) {
    let change = this.undos.at(-1)?.[0];
    if (!change?.isAmendment || change.item !== item || this.redos.length) {
      change = { item, before: item.answer, after: { ...item.answer, at: timestampAfter([item.answer]) }, isAmendment: true };
      this.undos.push([change]);
    }
    change.after = { ...change.after, ...changes };
    this.redos = [];
    this.#apply([change], "after");
  }

  undo() {
    this.#shift(this.undos, this.redos, "before", (step) => this.items.indexOf(step[0].item));
  }

  redo() {
    this.#shift(this.redos, this.undos, "after", (step) => this.items.indexOf(step.at(-1).item) + 1);
  }

  #shift(from, to, side, place) {
    const step = from.pop();
    if (!step) return;
    to.push(step);
    this.#apply(step, side);
    this.moveTo(place(step));
  }

  #apply(step, side) {
    for (const change of step) {
      const { item } = change;
      item.answer = change[side];
      item.draft = null;
      this.outbox.send(item.answer ?? { ...change.after, label: "", at: timestampAfter([change.after]) });
      // A run speaks for the frames inside it, until it is undone.
      this.items.splice(this.items.indexOf(item) + 1, 0, ...(item.inside ?? []));
      item.inside = this.items.slice(this.items.indexOf(item) + 1).filter((other) => !other.wasAnswered && this.#covers(item, other));
      if (item.inside.length) this.items = this.items.filter((other) => !item.inside.includes(other));
      item.wasAnswered = true;
    }
  }

  #covers(run, { track, time }) {
    return this.wishes.task === "frame" && track === run.track && time > run.time && time <= run.answer?.end;
  }

  fill() {
    this.#keepDoing("listing", () => this.left !== 0 && this.items.length - this.at < ITEMS_AHEAD, () => this.#list());
    this.#keepDoing("picturing", () => this.#unpictured().length, () => this.#picture());
  }

  async #keepDoing(name, isNeeded, work) {
    if (this[name]) return;
    this[name] = true;
    while (this.open && isNeeded()) {
      try {
        await work();
        this.fault = null;
      } catch (error) {
        this.fault = error.message;
      }
      if (!this.open) break;
      this.onChange();
      this.fill();
      if (this.fault) await pause(RETRY_MS);
    }
    this[name] = false;
  }

  async #list() {
    const held = this.items.filter((item) => !item.answer || this.wishes.order === "settled" || this.outbox.holds(item.id)).map((item) => item.id);
    const { candidates: offers, remaining: left } = await this.call("list_candidates", { ...this.wishes, excluded_ids: held });
    const known = new Set(this.items.map((item) => item.id)), runs = this.items.filter((item) => item.answer?.end > item.time);
    const fresh = offers.filter((offer) => !known.has(offer.id) && !runs.some((run) => this.#covers(run, offer)));
    this.items.push(...fresh);
    this.left = fresh.length || this.outbox.waiting.length ? left : 0;
  }

  /** The items near the present one that lack their pictures, the most urgent first. */
  #unpictured() {
    const behind = this.items.slice(Math.max(0, this.at - 3), this.at).reverse();
    return [...this.items.slice(this.at, this.at + PICTURES_AHEAD), ...behind].filter((item) => !item.pictures);
  }

  async #picture() {
    const wanted = this.#unpictured();
    const spanOf = ({ draft, answer, span }) => draft?.span ?? (answer ? [answer.start, answer.apex, answer.end] : span);
    const found = await (this.wishes.task === "frame"
      ? this.call("get_stills", { ids: wanted.map((item) => item.id), rescore: this.rescore })
      : this.call("get_event_frames", { spans: Object.fromEntries(wanted.map((item) => [item.id, spanOf(item).toSpliced(1, 1)])) }));
    for (const item of wanted) {
      item.pictures = found[item.id];
      if (item.scores.length) item.scores = item.pictures?.scores ?? item.scores;
    }
    this.items.forEach((item, index) => {
      if (index < this.at - PICTURES_BEHIND || index > this.at + 2 * PICTURES_AHEAD) item.pictures = null;
    });
  }
}
