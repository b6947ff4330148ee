// The sortable table of brief movements, with its sensitivity and filters.
import { el, percent, plural } from "../dom.js";
import { clock } from "../timeline.js";
import { showEvent } from "./event_view.js";
import { NUDGE_S } from "./player.js";

const PAGE = 100, STRONGEST = 3;
const orDash = (value, format = String) => (value === null ? "–" : format(value));
const withReviewed = (text, reviewed) => (reviewed && reviewed !== text ? `${text} (reviewed ${reviewed})` : text);
const COLUMNS = {
  apex: ["Time", (e) => withReviewed(clock(e.apex, 2), e.reviewed_apex !== null && clock(e.reviewed_apex, 2))],
  person: ["Person", (e) => e.person],
  region: ["Region", (e) => e.region ?? "added"],
  length: ["Length", (e) => withReviewed(`${e.length.toFixed(2)} s`, e.reviewed_offset !== null && `${(e.reviewed_offset - e.reviewed_onset).toFixed(2)} s`)],
  strength: ["Strength", (e) => orDash(e.strength, (value) => value.toFixed(2))],
  category: ["Category", (e) => orDash(e.category)],
  emotion: ["Closest to", (e) => orDash(e.emotion)],
  score: ["Score", (e) => orDash(e.score, percent)],
  speaking: ["Speaking", (e) => orDash(e.speaking, (value) => (value ? "yes" : "no"))],
  face_height: ["Face", (e) => `${e.face_height} px`],
  review: ["Review", (e) => [e.review, e.reviewed_action_units && `AU ${e.reviewed_action_units}`].filter(Boolean).join(" · ")],
};

export class Events {
  constructor(ui, viewer) {
    Object.assign(this, { ui, viewer, by: "apex", descending: false, count: PAGE, turn: 0, rows: [] });
    ui.speech.onchange = ui.faceSize.onchange = viewer.guard(() => viewer.showEvents());
    ui.previousEvent.onclick = viewer.guard(() => this.inspect(this.rows[this.at - 1].id));
    ui.nextEvent.onclick = viewer.guard(() => this.inspect(this.rows[this.at + 1].id));
    ui.moreEvents.onclick = viewer.guard(() => ((this.count *= 2), this.show()));
    ui.usualSensitivity.onclick = () => (ui.sensitivity.blur(), viewer.edit("set_least_strength", { strength: null }));
    ui.sensitivity.onchange = () => {
      const strength = STRONGEST * (viewer.info.strength.least / STRONGEST) ** ui.sensitivity.valueAsNumber;
      viewer.edit("set_least_strength", { strength: Number(strength.toFixed(3)) });
    };
    ui.eventHead.append(...Object.entries(COLUMNS).map(([key, [title]]) =>
      el("th", { scope: "col" }, el("button.quiet", { value: key, onclick: viewer.guard(() => this.#sortBy(key)) }, title))));
  }

  get filter() {
    return { speaking: JSON.parse(this.ui.speech.value || "null"), min_face_height: Number(this.ui.faceSize.value) };
  }

  showSensitivity() {
    const { now, least, usual } = this.viewer.info.strength;
    // While it has the focus, the reply to one key press must not undo the next.
    if (document.activeElement !== this.ui.sensitivity) this.ui.sensitivity.value = Math.log(now / STRONGEST) / Math.log(least / STRONGEST);
    this.ui.sensitivity.title = `Strength ${now} or more`;
    this.ui.usualSensitivity.disabled = now === usual;
  }

  async show() {
    const { ui, by, descending, count } = this, turn = ++this.turn;
    const { total, rows } = await this.viewer.ask("list_events", { event_filter: this.filter, sort_by: by, descending, count });
    if (turn !== this.turn) return;
    const none = this.viewer.info.settings.events ? "None at these settings" : "This analysis did not look for them";
    ui.eventCount.textContent = total ? plural(total, "candidate") : none;
    this.rows = rows;
    ui.eventList.hidden = !total;
    ui.moreEvents.hidden = rows.length >= total || rows.length < count;
    for (const cell of ui.eventHead.children) {
      cell.ariaSort = cell.firstChild.value !== by ? null : descending ? "descending" : "ascending";
    }
    ui.eventRows.replaceChildren(...rows.map((event) => {
      const [time, ...cells] = Object.values(COLUMNS).map(([, text]) => text(event));
      return el("tr", { onclick: this.viewer.guard(() => this.inspect(event.id)) },
        el("td", {}, el("button.quiet", { ariaLabel: `Show the movement at ${time}` }, time)), cells.map((text) => el("td", {}, text)));
    }));
  }

  async inspect(id) {
    const event = await this.viewer.ask("get_event", { event_id: id });
    this.ui.video.pause();
    this.viewer.player.seek(event.apex + NUDGE_S);
    await showEvent(this.ui, event, this.viewer.info.palette);
    this.at = this.rows.findIndex((row) => row.id === id);
    this.ui.previousEvent.disabled = this.at < 1;
    this.ui.nextEvent.disabled = this.at < 0 || this.at === this.rows.length - 1;
  }

  #sortBy(key) {
    this.descending = key === this.by ? !this.descending : ["strength", "score"].includes(key);
    this.by = key;
    return this.show();
  }
}
