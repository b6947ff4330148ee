// A finished analysis: ties the player, the timeline and the panels together.
import { follow, jobProgress, root } from "../api.js";
import { el, plural } from "../dom.js";
import { recall, remember } from "../memory.js";
import { saveLink } from "../save.js";
import { SignalChooser } from "../signal_chooser.js";
import { handOver } from "../tabs.js";
import { clock, Timeline } from "../timeline.js";
import { Events } from "./events.js";
import { People } from "./people.js";
import { Player } from "./player.js";
import { Segments } from "./segments.js";

let plotlyLoaded;
const loadPlotly = () => (plotlyLoaded ??= new Promise((onload, reject) => {
  const onerror = () => ((plotlyLoaded = null), reject(new Error("The timeline's script could not be loaded. Try again.")));
  document.head.append(el("script", { src: new URL("../plotly.js", import.meta.url).href, onload, onerror }));
}));
loadPlotly().catch(() => {}); // opening an analysis tries again

export class Viewer {
  constructor(ui, call, guard) {
    Object.assign(this, { ui, call, guard, turn: 0 });
    this.timeline = new Timeline(ui.timeline, {
      onSeek: (time) => this.player.seek(time),
      onEvent: guard((id) => this.events.inspect(id)),
      onZoom: guard(() => this.#loadTimeline()),
      canDrag: !matchMedia("(pointer: coarse)").matches, // a finger has to scroll past it
    });
    const onSignalsChange = guard((names) => (remember("video.signals", names), this.#loadTimeline()));
    this.signalChooser = new SignalChooser(ui.signalChooser, onSignalsChange, recall("video.signals"));
    this.player = new Player(ui, this, (time) => this.#follow(time));
    this.people = new People(ui, this);
    this.events = new Events(ui, this);
    this.segments = new Segments(ui, this);
    ui.zoomOut.onclick = () => this.timeline.zoomTo(null);
    ui.zoomIn.onclick = () => this.timeline.zoomBy(3);
    ui.labelFaces.onclick = () => handOver("Label", { source: this.id, task: "frame" });
    ui.reviewEvents.onclick = () => handOver("Label", { source: this.id, task: "event" });
    ui.toPhoto.onclick = guard(() => this.#sendToPhoto());
    for (const button of ui.downloads.querySelectorAll("button")) button.onclick = guard(() => this.#download(button));
    // Labels may have been given in another tab meanwhile.
    new IntersectionObserver(([{ isIntersecting }]) => {
      if (!ui.viewer.offsetParent) ui.video.pause();
      if (isIntersecting && this.wasAway && !this.closing.signal.aborted) guard(() => this.showEvents())();
      this.wasAway = !isIntersecting && !ui.viewer.hidden;
    }).observe(ui.viewer);
    // Gradio marks the dark theme on the body, and Plotly has to be told.
    new MutationObserver(() => this.timeline.draw()).observe(document.body, { attributeFilter: ["class"] });
  }

  ask(action, args = {}) {
    return this.call(action, { id: this.id, ...args });
  }

  async open(id, onReady) {
    this.close();
    this.id = id;
    this.ui.segmentNotes.hidden = true;
    this.closing = new AbortController();
    this.timeline.range = null;
    await Promise.all([this.#loadOverview(), loadPlotly()]);
    onReady();
    this.player.open(this.closing.signal);
    await this.showEvents();
  }

  /** The table and the timeline's marks follow the same filters. */
  showEvents() {
    return Promise.all([this.#loadTimeline(), this.events.show()]);
  }

  close() {
    this.closing?.abort();
    this.player.close();
  }

  /** Makes a change on the server, then shows what the server now holds. Resolves to true if it worked.
   * `args` may be a function, which is called once the earlier edits are done. */
  edit(action, args, onSuccess = () => {}) {
    const work = async () => {
      this.ui.viewer.ariaBusy = "true";
      try {
        onSuccess(await this.ask(action, args instanceof Function ? args() : args));
        return true;
      } finally {
        this.player.forgetFaces();
        await Promise.all([this.#loadOverview(), this.showEvents()]).finally(() => (this.ui.viewer.ariaBusy = "false"));
      }
    };
    return (this.edits = Promise.resolve(this.edits).then(this.guard(work)));
  }

  async #loadOverview() {
    const { ui } = this, info = (this.info = await this.ask("get_overview"));
    const [start, end] = info.extent, named = info.people.filter((person) => !person.isOthers).length;
    ui.name.textContent = info.name;
    ui.facts.textContent = [
      start > 0.1 || info.settings.end ? `${clock(start)} to ${clock(end)}` : clock(end),
      plural(info.frames, "frame"), plural(info.shots, "shot"), plural(named, "person", "people"), `found by ${info.detector}`,
      info.model !== "shipped" && `scored by ${info.model}`,
    ].filter(Boolean).join(" · ");
    ui.notes.textContent = info.notes.join(" ");
    ui.notes.hidden = !info.notes.length;
    this.signalChooser.showSignals(info.signals);
    this.people.show();
    this.segments.show();
    this.events.showSensitivity();
  }

  async #loadTimeline() {
    const turn = ++this.turn, [start, end] = this.timeline.range ?? this.info.extent;
    this.ui.zoomOut.disabled = !this.timeline.range;
    const columns = Math.round(this.ui.timeline.clientWidth * 0.7) || 800, signals = this.signalChooser.names;
    const data = await this.ask("get_timeline", { start, end, bin_count: columns, event_filter: this.events.filter, signals });
    if (turn === this.turn) await this.timeline.show(data, signals);
  }

  #follow(time) {
    const { range, time: before } = this.timeline;
    if (range && (time > range[1] || time < range[0]) && time !== before && time < this.info.extent[1]) {
      const span = range[1] - range[0], start = this.ui.video.paused ? time - span / 2 : time;
      this.timeline.zoomTo([start, start + span]);
    }
    this.timeline.movePlayhead(time);
  }

  async #sendToPhoto() {
    const { time } = this.player, picture = await fetch(await this.ask("get_still", { time }));
    handOver("Photo", new File([await picture.blob()], `${this.info.name} at ${time.toFixed(2)} s.jpg`));
  }

  async #download(button) {
    const { ui } = this, file = button.value || button.textContent;
    button.disabled = true;
    try {
      await this.edits;
      const link = await follow(this.call, await this.ask("prepare_download", { file }), (job) => {
        ui.downloading.hidden = false;
        ui.downloadText.textContent = `${file}: ${jobProgress(job)}`;
        ui.downloadCancel.onclick = this.guard(() => this.call("cancel_job", { key: job.key }));
      });
      if (link) saveLink(root + link, file);
    } finally {
      button.disabled = false;
      ui.downloading.hidden = true;
    }
  }
}
