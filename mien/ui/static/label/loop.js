// An event's slow-motion loop, with its onset, apex and offset.
import { el } from "../dom.js";
import { clock } from "../timeline.js";

const MARKS = [["Onset", "Q", "W"], ["Apex", "E", "R"], ["Offset", "O", "P"]];
const SLOWED = 5, REST_MS = 450, HOLD_MS = 900;

export const MARK_KEYS = MARKS.flatMap(([, earlier, later], mark) => [[earlier, mark, -1], [later, mark, 1]]);

export class Loop {
  constructor(ui, onMove) {
    this.ui = ui;
    this.rows = MARKS.map(([name, earlier, later], mark) => {
      const picture = el("img", { alt: "" }), time = el("span.muted.number");
      const button = (key, step, word) =>
        el("button.small", { onclick: () => onMove(mark, step), ariaLabel: `${name} ${word}` }, step < 0 ? "‹" : "", el("kbd", {}, key), step > 0 ? "›" : "");
      ui.marks.append(el("div", {}, picture, el("h3", {}, name, " ", time), el(".row.tight", {}, button(earlier, -1, "earlier"), button(later, 1, "later"))));
      return { picture, time };
    });
  }

  /** `span` after moving one mark by a frame. A mark pushes the others ahead of it. */
  static moved(times, span, mark, step) {
    const marks = span.map((time) => nearest(times, time));
    marks[mark] += step;
    for (let later = mark + 1; later < 3; later++) marks[later] = Math.max(marks[later], marks[later - 1] + 1);
    for (let earlier = mark - 1; earlier >= 0; earlier--) marks[earlier] = Math.min(marks[earlier], marks[earlier + 1] - 1);
    return marks[0] < 0 || marks[2] >= times.length ? null : marks.map((index) => times[index]);
  }

  /** Plays from onset to offset. `held` is a mark to rest on first. */
  show(pictures, span, held) {
    const marks = span.map((time) => nearest(pictures.times, time));
    if (pictures === this.pictures && `${marks}` === `${this.marks}` && this.timer) return;
    Object.assign(this, { pictures, marks });
    this.rows.forEach(({ picture, time }, mark) => {
      picture.src = pictures.frames[marks[mark]];
      time.textContent = clock(span[mark], 2);
    });
    this.ui.frames.replaceChildren(...pictures.times.map((_, index) =>
      el(index === marks[1] ? "i.apex" : index >= marks[0] && index <= marks[2] ? "i.inside" : "i")));
    this.#play(marks[held ?? 0], held === undefined ? REST_MS : HOLD_MS);
  }

  stop() {
    clearTimeout(this.timer);
    this.timer = null;
  }

  #play(index, rest) {
    const { ui, marks, pictures: { times, frames } } = this, isLast = index >= marks[2];
    ui.face.src = frames[index];
    ui.phase.textContent = MARKS[marks.indexOf(index)]?.[0] ?? "";
    ui.frames.querySelector(".now")?.classList.remove("now");
    ui.frames.children[index].classList.add("now");
    const wait = rest ?? (isLast ? REST_MS : 1000 * SLOWED * (times[index + 1] - times[index]));
    this.stop();
    this.timer = setTimeout(() => (isLast ? this.#play(marks[0], REST_MS) : this.#play(index + 1)), wait);
  }
}

const nearest = (times, time) => times.reduce((best, t, index) => (Math.abs(t - time) < Math.abs(times[best] - time) ? index : best), 0);
