// Recording the live camera in the browser, and handing the clip to the Video tab.
import { record, unsent } from "../camera.js";
import { handOver } from "../tabs.js";
import { clock } from "../timeline.js";

export class Recorder {
  #recording = null;
  #began = 0;

  constructor(ui, guard) {
    this.ui = ui;
    ui.record.onclick = guard(async ({ detail: clickCount }) => {
      if (!this.#recording) return clickCount < 2 && this.#begin();
      if (!this.#recording.canStop()) return;
      unsent.set(await this.#finish());
      handOver("Video", unsent.file);
    });
    unsent.attach(ui, (file) => handOver("Video", file));
    addEventListener("beforeunload", (event) => this.#recording && event.preventDefault());
  }

  /** The camera is about to stop: what was recorded waits for the visitor. */
  async interrupt() {
    if (this.#recording) unsent.set(await this.#finish().catch(() => null));
  }

  tick() {
    if (this.#recording) this.ui.record.textContent = `Stop and analyse · ${clock((performance.now() - this.#began) / 1000)}`;
  }

  #begin() {
    unsent.checkEmpty();
    [this.#recording, this.#began] = [record(this.ui.video.srcObject), performance.now()];
    this.ui.record.classList.add("recording");
    this.tick();
  }

  #finish() {
    const file = this.#recording.stop();
    this.#recording = null;
    this.ui.record.classList.remove("recording");
    this.ui.record.textContent = "Record";
    return file;
  }
}
