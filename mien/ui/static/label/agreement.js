// How far the annotators agree, for frames and for events.
import { el, percent, plural } from "../dom.js";
import { notes, table } from "../table.js";

const TITLES = { frame: "Frames", event: "Events" };
const figure = (value) => (value === null ? "undefined" : value.toFixed(2));

export function showAgreement(ui, tasks, onSettle) {
  ui.agreement.replaceChildren(...Object.entries(tasks).map(([task, { all, random_sample: sample, disputed, settled, labelled_by_one: alone }]) =>
    el("section.card.stack", {}, el("h2", {}, TITLES[task]), all.pairs.length
      ? [
        ...figures("Random sample, coded blind", sample, "Only these figures are fit to report. To get them, two people label the random sample with the same seed."),
        ...figures("All shared items", all),
        el(".row", {},
          el("span.muted.grow", {}, `${plural(disputed, "open disagreement")} · ${plural(alone, "item")} with one annotator`),
          settled > 0 && el("button", { onclick: () => onSettle(task, "settled") }, `Review ${plural(settled, "settlement")}`),
          el("button.primary", { disabled: !disputed, onclick: () => onSettle(task, "settle") }, "Settle disagreements")),
      ]
      : el("p.empty", {}, `No ${task} has been labelled by two people yet. Let each label the random sample under their own name, or import a colleague's export.`))));
}

function figures(title, { items, alpha, note, pairs }, ifEmpty) {
  if (!pairs.length) return [el("h3", {}, title), el("p.muted", {}, ifEmpty)];
  return [
    el(".row", {}, el("h3.grow", {}, title), el("span.number", {}, `Krippendorff's α ${figure(alpha)} on ${plural(items, "item")}`)),
    table(["Annotators", "Items", "Agreed", "Cohen's κ"], pairs.map((pair) => [pair.annotators.join(" and "), pair.items, percent(pair.agreed), figure(pair.kappa)])),
    notes(note ? [note] : []),
  ];
}
