import { errorsIn, parts, write } from "../dom.js";
import { spendOwnQuota } from "./quota.js";
import { stopGradiosStopwatch } from "./stopwatch.js";

export function start(root, call) {
  const ui = parts(root);
  stopGradiosStopwatch();

  function showRefusal(reason) {
    write(ui.refusal, reason ? `Your last job was handed to the CPU: ${reason}` : "");
    ui.refusal.hidden = !reason;
  }

  let latestRequest;
  async function showModels() {
    const request = (latestRequest = call("list_models")), { names, errors } = await request;
    if (request !== latestRequest) return;
    ui.models.textContent = Object.entries(names).map((pair) => pair.join(": ")).join(" · ");
    if (errors.length) throw new Error(errors.join(". "));
  }

  const guard = errorsIn(ui.error);
  document.addEventListener("mien:models-changed", guard(showModels));
  guard(async () => {
    const { text, isZeroGpu } = await call("get_notice");
    ui.notice.textContent = text;
    if (isZeroGpu) spendOwnQuota(call, showRefusal);
    await showModels();
  })();
}
