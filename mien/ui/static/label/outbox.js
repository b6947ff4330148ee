// Answers on their way to the server: in order, each exactly once, and kept in the browser until
// the server has them on disk. Each has a storage key of its own, so two tabs overwrite nothing.
import { pause } from "../dom.js";
import { forget, keysUnder, recall, remember } from "../memory.js";

const RETRY_MS = 1000, PATIENCE_MS = 10_000, MOST_AT_ONCE = 500;

export class Outbox {
  constructor(call, workspace, onChange) {
    Object.assign(this, { call, onChange, prefix: `outbox.${workspace}.`, refusedPrefix: `refused.${workspace}.`, fault: null, sent: 0, sending: null });
    this.tab = crypto.getRandomValues(new Uint32Array(2)).join("-");
    // What an earlier page left unsent. If that page is still open, the server drops the repeats.
    const load = (prefix) => keysUnder(prefix).sort().map((key) => [key.slice(prefix.length), recall(key)]).filter(([, value]) => value);
    this.waiting = load(this.prefix);
    this.refused = load(this.refusedPrefix); // [op, { answer, reason }], kept until sent again or discarded
    if (this.refused.length) queueMicrotask(() => this.onChange(this));
    addEventListener("beforeunload", (event) => this.fault && this.waiting.length && event.preventDefault());
    this.#wake();
  }

  send(answer) {
    const op = `${Date.now()}.${String(++this.sent).padStart(7, "0")}.${this.tab}`;
    remember(this.prefix + op, answer);
    this.waiting.push([op, answer]);
    this.#wake();
  }

  /** Sends the refused answers again, as `annotator`'s. */
  resendRefused(annotator) {
    for (const [, { answer }] of this.refused) this.send({ ...answer, annotator });
    this.discardRefused();
  }

  discardRefused() {
    for (const [op] of this.refused.splice(0)) forget(this.refusedPrefix + op);
    this.onChange(this);
  }

  holds(item) {
    return this.waiting.some(([, answer]) => answer.item === item);
  }

  /** Resolves once everything given so far is saved. */
  async emptied() {
    await this.sending;
  }

  #wake() {
    if (!this.waiting.length) return;
    this.sending ??= this.#sendAll();
    queueMicrotask(() => this.onChange(this));
  }

  async #sendAll() {
    while (this.waiting.length) {
      const answers = this.waiting.slice(0, MOST_AT_ONCE);
      const silence = pause(PATIENCE_MS).then(() => Promise.reject(new Error("The server does not answer.")));
      try {
        const reasons = new Map(await Promise.race([this.call("save_answers", { answers }), silence]));
        for (const [op, answer] of this.waiting.splice(0, answers.length)) {
          if (reasons.has(op)) {
            const refusal = { answer, reason: reasons.get(op) };
            this.refused.push([op, refusal]);
            remember(this.refusedPrefix + op, refusal);
          }
          forget(this.prefix + op);
        }
        this.fault = null;
      } catch (error) {
        this.fault = error.message;
      }
      this.onChange(this);
      if (this.fault) await pause(RETRY_MS);
    }
    this.sending = null;
  }
}
