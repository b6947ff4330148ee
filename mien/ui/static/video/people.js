// Each person's figures, and renaming, merging, splitting and hiding.
import { el, onSubmit, percent, plural } from "../dom.js";
import { invitation } from "../identity.js";
import { clock } from "../timeline.js";
import { describeUnmeasurableTime } from "../unmeasurable.js";
import { createSignalLines } from "./person_signals.js";

const length = (seconds) => (seconds < 60 ? `${seconds.toFixed(1)} s` : clock(seconds));
const portrait = (src) => (src ? el("img.portrait", { src, alt: "" }) : el(".portrait"));

export class People {
  constructor(ui, viewer) {
    Object.assign(this, { ui, viewer, renames: [] });
    // A press blurs the name field, which saves. A redraw before the release would swallow the click.
    ui.people.onpointerdown = ({ target }) => (this.isPressed = Boolean(target.closest("button, summary")));
    const release = () => setTimeout(() => ((this.isPressed = false), this.isStale && this.show()));
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, release);
    ui.scope.onchange = () => this.show();
    ui.splitClose.onclick = () => ui.splitDialog.close();
    ui.appearances.onchange = () => (ui.splitMove.disabled = !this.#chosen().length);
    onSubmit(ui.splitForm, ({ to }) => {
      ui.splitDialog.close();
      viewer.edit("split_person", { tracks: this.#chosen(), to: to.value || null });
    });
  }

  show() {
    if ((this.isStale = this.isPressed)) return;
    const { ui } = this, { people, figures } = this.viewer.info;
    const scope = figures.find(({ segment }) => segment === ui.scope.value) ?? figures[0];
    ui.scope.replaceChildren(...figures.map((f) => new Option(f.whole ? "Whole video" : f.segment, f.segment, false, f === scope)));
    ui.scope.hidden = figures.length < 2;
    // An edit redraws the list, perhaps while the next name is being typed.
    const focused = ui.people.contains(document.activeElement) ? document.activeElement : null;
    ui.people.replaceChildren(...people.map((person, i) => this.#card(person, scope.people[i])));
    if (!people.length) ui.people.append(el("p.empty", {}, "No face was found in this video."));
    const twin = focused && [...ui.people.querySelectorAll("[aria-label]")].find((n) => n.ariaLabel === focused.ariaLabel);
    if (twin && focused.dataset.typing) Object.assign(twin, { value: focused.value }).dataset.typing = "yes";
    twin?.focus();
  }

  #card(person, statistics) {
    const { screen_time: screenTime, measurable_time: measurableTime, events_per_minute: rate, events, spotted_time: spottedTime, shares } = statistics;
    const unmeasurable = describeUnmeasurableTime(statistics.unmeasurable_seconds, length);
    const { viewer } = this, { name } = person, current = this.#followRenames();
    const ranked = (shares ?? []).map((share, i) => ({ ...viewer.info.palette[i], share }));
    const leading = ranked.filter((r) => r.share >= 0.005).sort((a, b) => b.share - a.share).slice(0, 3);
    const onchange = () => {
      const into = merge.value;
      if (confirm(`Merge ${name} into ${into}? Split can part them again.`)) viewer.edit("merge_people", () => ({ name: current(name), into: current(into) }));
      else merge.value = "";
    };
    const merge = el("select.small", { ariaLabel: `Merge ${name} into`, onchange }, new Option("Merge into…", ""), this.#targets(name));
    const card = el(".person.entry", {}, portrait(person.portrait), el(".stack.tight", {},
      person.isOthers || invitation ? el("h3", {}, name) : this.#nameField(name, current),
      el("p.muted", {}, screenTime === null ? "This segment is outside the analysed range."
        : screenTime ? `${length(screenTime)} on screen · ${length(measurableTime)} measurable` : "Not on screen."),
      unmeasurable && el("p.muted", {}, unmeasurable),
      shares && el(".bar.shares", {}, ranked.map((r) =>
        el("i", { title: `${r.name} ${percent(r.share)}`, style: { width: `${r.share * 100}%`, background: r.colour } }))),
      shares && el("p.muted", {}, leading.map((r) => `${r.name} ${percent(r.share)}`).join(" · ")),
      rate !== null && el("p.muted", {}, `${plural(events, "brief movement")} in ${length(spottedTime)} searched: ${rate.toFixed(1)} a minute`),
      createSignalLines(name, statistics, viewer.info.signals, length),
      el(".row.tight.host-only", {},
        !person.isOthers && merge,
        el("button.small", { ariaLabel: `Split ${name}`, onclick: viewer.guard(() => this.#split(person, current)) }, "Split…"),
        el("button.small", {
          ariaLabel: `${person.hidden ? "Show" : "Hide"} ${name}`, onclick: () => viewer.edit("hide_person", () => ({ name: current(name), hidden: !person.hidden })),
        }, person.hidden ? "Show" : "Hide"))));
    card.classList.toggle("faded", person.hidden);
    return card;
  }

  /** Gives a function that maps a name, as it is now, through every later rename. */
  #followRenames() {
    const start = this.renames.length;
    return (name) => this.renames.slice(start).reduce((now, [from, to]) => (now === from ? to : now), name);
  }

  #nameField(name, current) {
    const field = el("input.name", { value: name, maxLength: 80, ariaLabel: `Name of ${name}`, title: "Click to rename" });
    let sent = name;
    const save = () => {
      delete field.dataset.typing;
      if (field.value === sent) return;
      const to = (sent = field.value);
      this.viewer.edit("rename_person", () => ({ name: current(name), to }), () => this.renames.push([current(name), to.replace(/\s+/g, " ").trim()]));
    };
    field.oninput = () => (field.dataset.typing = "yes");
    field.onkeydown = ({ key }) => {
      if (key === "Escape") field.value = sent;
      if (key === "Enter" || key === "Escape") save();
    };
    field.onblur = async () => {
      await null; // a redraw blurs the field too, and its twin carries the typing on
      if (field.isConnected) save();
    };
    return field;
  }

  #targets(name) {
    const names = new Set([...this.viewer.info.people.map((person) => person.name), "Others"]);
    return [...names].filter((other) => other !== name).map((other) => new Option(other, other));
  }

  #chosen() {
    return [...this.ui.appearances.querySelectorAll(":checked")].map((box) => Number(box.value));
  }

  async #split({ name: shownName, appearances }, current) {
    const { ui, viewer } = this;
    await viewer.edits;
    const name = current(shownName);
    const more = async () => {
      const page = await viewer.ask("list_appearances", { name, offset: ui.appearances.children.length });
      ui.appearances.append(...page.map((seen) => el("label", {},
        el("input", { type: "checkbox", value: seen.track }), portrait(seen.portrait),
        el("span.muted", {}, `${clock(seen.start)} · ${length(seen.seconds)}`))));
      ui.splitMore.hidden = ui.appearances.children.length >= appearances;
    };
    ui.splitTitle.textContent = `${name}: ${plural(appearances, "appearance")}`;
    ui.splitForm.elements.to.replaceChildren(new Option("To a new person", ""), ...this.#targets(name));
    ui.appearances.replaceChildren();
    ui.splitMove.disabled = true;
    ui.splitMore.onclick = viewer.guard(more);
    await more();
    ui.splitDialog.showModal();
  }
}
