// Carrying camera frames to the server and results back, without ever building a backlog.
import { pause } from "../dom.js";
import { watchFrames } from "./frames.js";

const LONGEST_SIDE = 640, QUALITY = 0.75;
const MOST_IN_FLIGHT = 5; // browsers open six connections to a host; one stays free for buttons
const MEASURED_OVER_MS = 2000, GIVE_UP_MS = 5000;

export class Feed {
  guided = false;
  model = null; // what open_stream said
  #canvas = document.createElement("canvas");
  #context = this.#canvas.getContext("2d", { alpha: false, willReadFrequently: true });
  #stopping = new AbortController();
  #inFlight = 0;
  #waiting = null; // the newest frame, if it is not yet sent
  #shown = -Infinity;
  #shownAt = performance.now();
  #recent = []; // { at, delay } of the latest results
  #ping = Infinity;
  #failingSince = null;
  #opening = null;

  /** `onResult` gets each result, in order. `onFailure` is called if the server stays away. */
  constructor(video, call, onResult, onFailure) {
    Object.assign(this, { video, call, onResult, onFailure });
  }

  async start() {
    await this.open();
    for (let i = 0; i < 3; i++) {
      const sent = performance.now();
      await this.call("answer_ping");
      this.#ping = Math.min(this.#ping, performance.now() - sent);
    }
    if (!this.#running) return;
    watchFrames(this.video, (frame) => {
      this.#waiting?.close();
      this.#waiting = frame;
      this.#send();
    }, this.#stopping.signal);
  }

  /** Also picks up a change of model. */
  async open() {
    this.model = await this.call("open_stream", { stream: this.model?.stream ?? "" });
    if (!this.#running) this.stop();
  }

  stop() {
    this.#stopping.abort();
    this.#waiting?.close();
    if (this.model) this.call("close_stream", { stream: this.model.stream }).catch(() => {});
  }

  /** Results a second, and the median milliseconds from capture to overlay. */
  measure() {
    const recent = this.#recent.filter(({ at }) => at > performance.now() - MEASURED_OVER_MS);
    if (recent.length < 2) return { rate: 0, delay: null };
    const delays = recent.map(({ delay }) => delay).sort((a, b) => a - b);
    return { rate: (1000 * (recent.length - 1)) / (recent.at(-1).at - recent[0].at), delay: delays[delays.length >> 1] };
  }

  get isStalled() {
    return performance.now() - this.#shownAt > MEASURED_OVER_MS;
  }

  get #running() {
    return !this.#stopping.signal.aborted;
  }

  /** One frame at the server, plus those that are on the wire at the rate that it keeps up. */
  get #room() {
    return Math.min(MOST_IN_FLIGHT, 1 + Math.ceil((this.measure().rate * this.#ping) / 1000 - 0.3));
  }

  async #send() {
    if (!this.#running || !this.#waiting || this.#inFlight >= this.#room) return;
    const frame = this.#waiting, { captured } = frame, { model, guided } = this;
    this.#waiting = null;
    this.#inFlight++;
    try {
      const { jpeg, size } = this.#encode(frame);
      const reply = await this.call("score_frame", { stream: model.stream, jpeg, time: captured / 1000, guided });
      if (!this.#running) return;
      if (reply.expired && model === this.model) await (this.#opening ??= this.open().finally(() => (this.#opening = null)));
      if (reply.faces && model === this.model && captured > this.#shown) this.#show({ ...reply, model, size, captured });
      this.#failingSince = null;
    } catch (error) {
      this.#failingSince ??= performance.now();
      if (this.#running && performance.now() - this.#failingSince > GIVE_UP_MS) this.onFailure(error);
      await pause(250);
    } finally {
      this.#inFlight--;
    }
    this.#send();
  }

  #encode(frame) {
    const canvas = this.#canvas, scale = Math.min(1, LONGEST_SIDE / Math.max(...frame.size));
    const size = frame.size.map((side) => Math.round(side * scale));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    this.#context.drawImage(frame.picture, 0, 0, ...size);
    frame.close();
    // toBlob waits until the page is idle, which adds more delay than the encoding takes.
    const url = canvas.toDataURL("image/jpeg", QUALITY);
    return { jpeg: url.slice(url.indexOf(",") + 1), size };
  }

  #show(result) {
    [this.#shown, this.#shownAt] = [result.captured, performance.now()];
    this.onResult(result);
    // The overlay is painted with the browser's next frame, so the delay runs until then.
    requestAnimationFrame(() => {
      const at = performance.now(), delay = at - result.captured;
      this.#recent = [...this.#recent.filter((old) => old.at > at - MEASURED_OVER_MS), { at, delay }];
      dispatchEvent(new CustomEvent("mien:result", { detail: { delay, faces: result.faces.length } }));
    });
  }
}
