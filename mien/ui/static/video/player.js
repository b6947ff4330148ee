// The video with its boxes. Faces are fetched a few seconds at a time, so length does not matter.
import { follow, jobProgress, root } from "../api.js";
import { write } from "../dom.js";
import { drawBoxes, phrase } from "../faces.js";
import { clock, colourOf } from "../timeline.js";

const STRETCH_S = 4, KEPT_STRETCHES = 12;
export const NUDGE_S = 0.0007; // browsers round times, so aim just inside a frame
const LONGEST_FRAME_S = 1;

export class Player {
  constructor(ui, viewer, onTime) {
    Object.assign(this, { ui, viewer, onTime, video: ui.video, time: 0, stretches: new Map() });
    const { video } = this;
    const onFrame = (_, { mediaTime }) => {
      if (!video.seeking && !video.paused) this.#showAt(mediaTime + NUDGE_S);
      video.requestVideoFrameCallback(onFrame);
    };
    video.requestVideoFrameCallback(onFrame);
    video.onplay = video.onpause = video.onemptied = () => (ui.play.textContent = video.paused ? "Play" : "Pause");
    // Pausing can land between two callbacks, so settle on the frame that was last drawn over.
    video.addEventListener("pause", () => !video.ended && this.seek(this.time));
    video.onloadedmetadata = () => (video.currentTime = this.time);
    video.onerror = async () => {
      const failed = video.getAttribute("src");
      if (!failed) return;
      const { result } = await viewer.ask("prepare_playback").catch(() => ({})); // a link ends with a restart or an invitation
      if (failed !== video.getAttribute("src")) return;
      if (result && root + result !== failed) video.src = root + result;
      else this.#cover("This browser cannot play the video. The timeline and downloads still work.");
    };
    ui.play.onclick = ui.stage.onclick = () => this.#toggle();
    ui.stepBack.onclick = () => this.#step(-1);
    ui.stepOn.onclick = () => this.#step(1);
    ui.scrub.oninput = () => this.seek(ui.scrub.valueAsNumber);
    ui.speed.onchange = () => (video.playbackRate = video.defaultPlaybackRate = Number(ui.speed.value));
    ui.sound.onchange = () => (video.muted = !ui.sound.checked);
    document.addEventListener("keydown", (event) => this.#key(event));
  }

  async open(signal) {
    const { ui, viewer } = this, { width, height, extent } = viewer.info;
    ui.stage.style.setProperty("--shape", width / height);
    [ui.scrub.min, ui.scrub.max] = extent;
    this.stretches.clear();
    this.seek(extent[0] + NUDGE_S);
    try {
      const show = (job) => this.#cover(`Preparing the video for the browser: ${jobProgress(job)}`);
      const link = await follow(viewer.call, await viewer.ask("prepare_playback"), show, signal);
      if (!link) return;
      this.video.src = root + link;
      this.#cover("");
    } catch (error) {
      this.#cover(error.message);
    }
  }

  close() {
    if (!this.video.getAttribute("src")) return;
    this.video.removeAttribute("src");
    this.video.load();
  }

  seek(time) {
    if (this.video.readyState) this.video.currentTime = time;
    this.#showAt(time);
  }

  forgetFaces() {
    this.stretches.clear();
    this.#showAt(this.time);
  }

  #cover(text) {
    write(this.ui.cover, text);
    this.ui.cover.hidden = !text;
    this.ui.play.disabled = Boolean(text);
  }

  #toggle() {
    if (!this.video.paused) return this.video.pause();
    if (this.video.readyState) this.video.play().catch(() => {}); // a pause that comes first rejects it
  }

  /** Steps are chained, so that quick presses each count. */
  #step(steps) {
    if (!this.video.paused) this.video.pause();
    const move = async () => this.seek(NUDGE_S + (await this.viewer.ask("get_adjacent_time", { time: this.time, steps })));
    this.stepping = Promise.resolve(this.stepping).then(this.viewer.guard(move));
  }

  #key(event) {
    const busy = event.target.closest("input:not([type=range], [type=checkbox]), select, textarea, dialog");
    if (busy || !this.ui.stage.offsetParent || event.ctrlKey || event.metaKey || event.altKey) return;
    const isOtherSlider = event.target.type === "range" && event.target !== this.ui.scrub;
    const direction = !isOtherSlider && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction) this.#step(direction * (event.shiftKey ? 25 : 1));
    else if (event.key === " " && !event.target.closest("button, input, a, summary")) this.#toggle();
    else return;
    event.preventDefault();
  }

  #stretch(number) {
    if (!this.stretches.has(number)) {
      const start = number * STRETCH_S, stretch = { frames: null };
      this.stretches.set(number, stretch);
      if (this.stretches.size > KEPT_STRETCHES) this.stretches.delete(this.stretches.keys().next().value);
      this.viewer.ask("list_frames", { start: start - LONGEST_FRAME_S, end: start + STRETCH_S }).then(
        (frames) => ((stretch.frames = frames), this.#drawFaces()),
        () => setTimeout(() => this.stretches.delete(number), 2000),
      );
    }
    return this.stretches.get(number).frames;
  }

  #showAt(time) {
    this.time = time;
    this.ui.scrub.value = time;
    this.onTime(time);
    this.#drawFaces();
  }

  #drawFaces() {
    const { time, ui } = this, { width, height, palette, extent } = this.viewer.info;
    const number = Math.floor(time / STRETCH_S);
    const frame = time < extent[1] + NUDGE_S && this.#stretch(number)?.findLast((f) => f.time <= time);
    this.#stretch(number + 1);
    ui.position.textContent = ui.scrub.ariaValueText = clock(time, 2) + (frame ? ` · frame ${frame.frame}` : "");
    drawBoxes(ui.boxes, [width, height], (frame ? frame.faces : []).map(({ box, person, looks, unmeasurable_reason: reason }) => ({
      box, colour: colourOf(palette, looks), shortLabel: person,
      label: person !== "Others" ? `${person} · ${phrase(looks, reason)}` : reason === "still" ? phrase(looks, reason) : "",
    })));
  }
}
