// The retraining page: one button, the before and after, and which model is in use.
import { follow, jobProgress } from "../api.js";
import { dateAndTime, el, plural } from "../dom.js";
import { notes, table } from "../table.js";

const share = (value) => (value === null ? "–" : `${(100 * value).toFixed(1)}%`);

export class Retrain {
  constructor(ui, call, guard, files) {
    Object.assign(this, { ui, call, guard, chosen: null });
    ui.retrainTask.onchange = guard(() => this.refresh());
    ui.retrainStart.onclick = guard(async () => this.#watch(await this.#ask("start_retraining", { split: files.split })));
  }

  #ask(action, args = {}) {
    return this.call(action, { task: this.ui.retrainTask.value, ...args });
  }

  async refresh() {
    const { ui } = this, { models, running } = await this.#ask("list_models");
    const change = (action, name) => this.guard(async () => {
      await this.#ask(action, { name });
      document.dispatchEvent(new Event("mien:models-changed"));
      this.chosen = name ?? this.chosen;
      await this.refresh();
    });
    const inUse = el("span.chip", {}, "In use");
    ui.models.replaceChildren(
      ...models.map((model) => el(".row.entry", {},
        el(".grow.title", {}, el("h3", {}, model.name), el("p.muted.number", {}, `${share(model.before)} → ${share(model.after)} on ${plural(model.held_out, "label")}`)),
        el("button.small", { onclick: this.guard(() => ((this.chosen = model.name), this.refresh())), ariaLabel: `Show ${model.name}` }, "Show"),
        model.in_use ? inUse : el("button.small.quiet", { onclick: () => confirm(`Delete ${model.name}?`) && change("discard_model", model.name)(), ariaLabel: `Delete ${model.name}` }, "Delete"))),
      el(".row.entry", {}, el("h3.grow", {}, "The shipped model"),
        models.some((model) => model.in_use) ? el("button.small", { onclick: change("adopt_model", null) }, "Go back to it") : inUse));
    const shown = models.find((model) => model.name === this.chosen) ?? models[0];
    ui.report.replaceChildren(...(shown
      ? report(shown, change("adopt_model", shown.name))
      : [el("p.empty", {}, "Label some faces, then press Retrain now. The scores before and after appear here, label by label.")]));
    if (running && ui.training.hidden) this.guard(() => this.#watch(running))();
  }

  async #watch(job) {
    const { ui, call } = this, setBusy = (busy) => ([ui.training.hidden, ui.retrainStart.disabled, ui.retrainTask.disabled] = [!busy, busy, busy]);
    setBusy(true);
    ui.trainingCancel.onclick = this.guard(() => call("cancel_job", { key: job.key }));
    this.chosen = await follow(call, job, (now) => {
      ui.trainingText.textContent = jobProgress(now);
      ui.trainingBar.value = now.progress;
    }).finally(() => setBusy(false));
    await this.refresh();
  }
}

function report(model, adopt) {
  const { fixed, broken, p_value: p, random_sample: sample } = model;
  const row = (name, { trained_on: trained = "", held_out: held, before, after }) => [name, trained, held, share(before), share(after)];
  const verdict = p >= 0.05 ? "With this few held-out labels, that can be chance" : fixed > broken ? "That is a gain beyond chance" : "That is a loss beyond chance";
  return [
    el(".row", {},
      el(".grow.title", {}, el("h2", {}, model.name), el("p.muted", {}, `From ${model.started_from.name} · ${dateAndTime(model.created)}`)),
      model.in_use ? el("span.muted", {}, "Adopted: suggestions and new analyses use it.") : el(fixed > broken ? "button.primary" : "button", { onclick: adopt }, "Adopt this model")),
    el("p.headline.number", {}, `${share(model.before)} → ${share(model.after)}`, el("span.muted", {}, `right, on ${plural(model.held_out, "held-out label")}`)),
    el("p", {}, fixed + broken ? `It mends ${plural(fixed, "mistake")} and makes ${plural(broken, "new one")}. ${verdict} (${p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`}).` : "It gets the same held-out labels right as before."),
    table(["Label", "Trained on", "Held out", "Before", "After"],
      [...Object.entries(model.classes).map(([name, figures]) => row(model.new_labels.includes(name) ? `${name} (new)` : name, figures)), row("All", model)], { total: true }),
    notes([
      sample.held_out
        ? `On the ${sample.held_out} from the random sample: ${share(sample.before)} before, ${share(sample.after)} after.`
        : "None of these are from the random sample. Items that a queue picked are harder or easier than the footage as a whole.",
      ...model.notes,
    ]),
  ];
}
