// The guided capture: a prompt, a countdown, then the server collects crops from the live frames.
import { pause, write } from "../dom.js";
import { adjective } from "../faces.js";

const COUNTDOWN_S = 3;
const PROMPTS = new Map(Object.entries({
  neutral: "Let your face rest, as when you read.",
  happy: "Smile as you would at a friend.",
  surprise: "Raise your brows and let your jaw drop.",
  sad: "Lift your inner brows and turn your lips down.",
  angry: "Pull your brows down and press your lips.",
  disgust: "Wrinkle your nose and lift your upper lip.",
  fear: "Widen your eyes and stretch your lips sideways.",
  contempt: "Tighten one corner of your mouth.",
}));

export class Guide {
  #interruption = null; // "skip", "finish" or "abandon"
  #latest = null;

  constructor(ui, call) {
    Object.assign(this, { ui, call });
    ui.skip.onclick = () => (this.#interruption = "skip");
    ui.finish.onclick = () => (this.#interruption = "finish");
    document.addEventListener("keydown", ({ key }) => key === "Escape" && !ui.prompt.hidden && ui.finish.click());
  }

  hear(result) {
    this.#latest = result;
  }

  abandon() {
    this.#interruption = "abandon";
  }

  /** Captures each expression in turn. Resolves to whether there is something new to fit. */
  async run(feed, expressions, onCaptured) {
    const { ui } = this;
    let captured = false;
    [feed.guided, ui.prompt.hidden, ui.boxes.hidden] = [true, false, true];
    ui.skip.hidden = expressions.length === 1;
    ui.stage.scrollIntoView({ block: "nearest" });
    try {
      this.#interruption = null;
      for (const [step, expression] of expressions.entries()) {
        ui.promptTitle.textContent = `Look ${adjective(expression)}`;
        if (expressions.length > 1) ui.promptTitle.textContent += ` · ${step + 1} of ${expressions.length}`;
        ui.promptText.textContent = PROMPTS.get(expression) ?? "Hold this expression.";
        if (await this.#capture(feed, expression)) {
          captured = true;
          await onCaptured();
        }
        if (this.#interruption === "skip") this.#interruption = null;
        if (this.#interruption) break;
      }
    } finally {
      [feed.guided, ui.prompt.hidden, ui.boxes.hidden] = [false, true, false];
    }
    return captured && this.#interruption !== "abandon";
  }

  async #capture(feed, expression) {
    const { ui, call } = this, due = performance.now() + COUNTDOWN_S * 1000;
    ui.promptBar.value = 0;
    const counted = await this.#until("Get ready…", () => {
      const left = Math.ceil((due - performance.now()) / 1000);
      ui.countdown.textContent = left > 0 ? left : "";
      return left <= 0;
    });
    if (!counted) return false;

    const { stream } = feed.model;
    await call("begin_capture", { stream, expression });
    const began = performance.now();
    const keep = await this.#until("Hold it, and move your head a little.", () => {
      if (!(this.#latest?.captured > began)) return false;
      if (!this.#latest.capture) throw new Error("The capture was interrupted. Take it again.");
      return (ui.promptBar.value = this.#latest.capture.progress) >= 1;
    });
    if (this.#interruption !== "abandon") await call("end_capture", { stream, keep });
    return keep;
  }

  /** Shows the server's advice, or else `text`, until `done()`. False if it was interrupted. */
  async #until(text, done) {
    while (!this.#interruption) {
      if (done()) return true;
      const advice = this.#latest?.advice;
      write(this.ui.advice, advice ?? text);
      this.ui.advice.classList.toggle("urgent", Boolean(advice));
      await pause(80);
    }
    return false;
  }
}
