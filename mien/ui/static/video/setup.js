// The form before an analysis: a time range, and regions to ignore.
import { drawBoxes } from "../faces.js";
import { clock } from "../timeline.js";

export class Setup {
  constructor(ui, call, guard) {
    Object.assign(this, { ui, call, fields: ui.setup.elements });
    this.fields.ignore.oninput = () => this.#draw();
    this.fields.start.onchange = guard(() => this.#describe());
    ui.clearRegions.onclick = () => this.#setRegions([]);
    ui.setupStage.onpointerdown = (event) => this.#drag(event);
  }

  async open(digest, { start, end, ignore = [] } = {}) {
    this.digest = digest;
    this.fields.personal.checked = false;
    this.fields.start.value = start ? clock(start, 2) : "";
    this.fields.end.value = end ? clock(end, 2) : "";
    await this.#describe();
    this.#setRegions(ignore);
  }

  request() {
    const ignore = this.#regions(), personal = this.fields.personal.checked;
    if (!ignore.every(isRegion)) throw new Error("Write a region as four numbers: x, y, width, height. Put ; between regions.");
    return { digest: this.digest, start: this.fields.start.value, end: this.fields.end.value, ignore, personal };
  }

  async #describe() {
    const { ui } = this;
    const { name, duration, size, picture, hasPersonalModel } = await this.call("describe_video", { digest: this.digest, at: this.fields.start.value });
    this.size = size;
    ui.personalChoice.hidden = !hasPersonalModel;
    ui.setupName.textContent = name;
    ui.setupFacts.textContent = `${clock(duration)} · ${size[0]} × ${size[1]}`;
    ui.setupPicture.src = picture;
    ui.setupStage.style.setProperty("--shape", size[0] / size[1]);
    this.fields.end.placeholder = clock(duration);
  }

  #regions() {
    return this.fields.ignore.value.split(";").filter((text) => text.trim()).map((text) => text.trim().split(/[,\s]+/).map(Number));
  }

  #setRegions(regions) {
    this.fields.ignore.value = regions.map((region) => region.join(", ")).join("; ");
    this.#draw();
  }

  #draw() {
    drawBoxes(this.ui.regions, this.size, this.#regions().filter(isRegion).map((box) => ({ box, colour: "#fff", label: "ignored" })));
  }

  #drag(down) {
    const stage = this.ui.setupStage, bounds = stage.getBoundingClientRect();
    const within = (share, whole) => Math.round(Math.min(1, Math.max(0, share)) * whole);
    const point = (event) => [
      within((event.clientX - bounds.left) / bounds.width, this.size[0]),
      within((event.clientY - bounds.top) / bounds.height, this.size[1]),
    ];
    const earlier = this.#regions().filter(isRegion), [x0, y0] = point(down);
    stage.setPointerCapture(down.pointerId);
    stage.onpointermove = (move) => {
      const [x, y] = point(move), box = [Math.min(x, x0), Math.min(y, y0), Math.abs(x - x0), Math.abs(y - y0)];
      this.#setRegions(Math.min(box[2], box[3]) > 4 ? [...earlier, box] : earlier);
    };
    stage.onlostpointercapture = () => (stage.onpointermove = null);
  }
}

const isRegion = (numbers) => numbers.length === 4 && numbers.every(Number.isFinite);
