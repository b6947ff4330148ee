// The Label tab's four pages, and the line that says whether everything is saved.
import { errorsIn, parts, plural } from "../dom.js";
import { onHandOver } from "../tabs.js";
import { showAgreement } from "./agreement.js";
import { Files } from "./files.js";
import { Outbox } from "./outbox.js";
import { Retrain } from "./retrain.js";
import { Work } from "./work.js";

export function start(root, call) {
  const ui = parts(root), guard = errorsIn(ui.error);
  guard(async () => connect(root, ui, call, guard, (await call("list_sources")).key))();
}

function connect(root, ui, call, guard, workspace) {
  const outbox = new Outbox(call, workspace, ({ waiting, refused, fault }) => {
    const unsavedCount = waiting.length + refused.length;
    ui.saving.textContent = unsavedCount ? `${unsavedCount} not saved${refused.length ? "" : " yet"}` : "All saved";
    ui.saving.dataset.state = fault || refused.length ? "failing" : waiting.length ? "sending" : "saved";
    ui.offline.hidden = !fault;
    ui.offline.textContent = `${plural(waiting.length, "answer")} not saved yet. This browser keeps them and tries again every second. ${fault}`;
    ui.refused.hidden = !refused.length;
    ui.refusedReason.textContent = refused.length ? `This browser keeps ${plural(refused.length, "answer")} that could not be saved: ${refused[0][1].reason}.` : "";
    if (!waiting.length) work.count();
  });
  ui.refusedRetry.onclick = () => (outbox.resendRefused(work.form.annotator.value.trim()), show(current));
  ui.refusedDiscard.onclick = () => confirm(`Discard ${plural(outbox.refused.length, "unsaved answer")}?`) && (outbox.discardRefused(), show(current));
  const work = new Work(ui, call, guard, outbox), files = new Files(ui, call, guard), retrain = new Retrain(ui, call, guard, files);
  const pages = {
    work: () => work.refresh(),
    agreement: async () => showAgreement(ui, await call("get_agreement"), (task, order) => (work.settle(task, order), show("work"))),
    files: () => files.refresh(),
    retrain: () => retrain.refresh(),
  };
  let current;
  const show = guard(async (page) => {
    current = page;
    for (const button of ui.pages.children) [button.ariaCurrent, ui[button.value].hidden] = [`${button.value === page}`, button.value !== page];
    work.desk.clear("Preparing the queue…");
    if (page === "work") ui.desk.focus({ preventScroll: true }); // or Enter would press the last button again
    await outbox.emptied();
    if (current === page) await pages[page]();
  });
  for (const button of ui.pages.children) button.onclick = () => show(button.value);

  // On coming back from another tab, take in new analyses, names and models.
  let wasOpen = true;
  new ResizeObserver(() => {
    const isOpen = root.clientWidth > 0;
    if (isOpen && !wasOpen) show(current);
    if (!isOpen) work.desk.clear("");
    wasOpen = isOpen;
  }).observe(root);
  if (!onHandOver("Label", (wish) => (work.choose(wish), show("work")))) show("work");
}
