// The live scores, which only the page keeps: for the chart and for the CSV.

const MOST_FRAMES = 108_000; // an hour at 30 a second

/** A face's other values, such as its pose, with groups such as `action_units` flattened. */
const getExtraValues = ({ values = {} }) =>
  Object.fromEntries(Object.entries(values).flatMap(([name, value]) => (value instanceof Object ? Object.entries(value) : [[name, value]])));

export class History {
  frames = []; // { index, time, model, faces }, each face with its `number`
  #numbers = new Map();
  #origin = null;
  #count = 0;

  add({ captured, model, faces, movements }) {
    this.#origin ??= captured;
    for (const face of faces) {
      const key = `${model.stream}:${face.track}`;
      if (!this.#numbers.has(key)) this.#numbers.set(key, this.#numbers.size + 1);
      face.number = this.#numbers.get(key);
    }
    const frame = { index: this.#count++, time: (captured - this.#origin) / 1000, model, faces };
    this.frames.push(frame);
    // A movement is known a moment late, so it goes to the frame of its apex.
    for (const { track, region, apex } of movements) {
      const own = ({ track: other }) => other === track, time = apex - this.#origin / 1000;
      const then = this.frames.findLast((old) => old.time <= time + 0.001 && old.model.stream === model.stream && old.faces.some(own));
      if (then) then.faces.find(own).movement = region;
    }
    if (this.frames.length > MOST_FRAMES * 1.01) this.frames.splice(0, this.frames.length - MOST_FRAMES);
    return frame;
  }

  latest(seconds) {
    const from = this.frames.at(-1)?.time - seconds;
    return this.frames.slice(this.frames.findLastIndex(({ time }) => time < from) + 1);
  }

  /** One row per face per frame. The server has made each label safe as a cell. */
  csv() {
    const quoted = (text) => (/[",;\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
    const columns = [...new Set([...new Set(this.frames.map(({ model }) => model))].flatMap(({ cells }) => cells))];
    const extraColumns = new Set();
    for (const { faces } of this.frames) for (const face of faces) for (const name in getExtraValues(face)) extraColumns.add(name);
    const header = ["frame", "time", "person", "x", "y", "width", "height", "expression", ...columns.map(quoted), "movement", "model", ...extraColumns];
    const rows = this.frames.flatMap(({ index, time, model, faces }) => {
      const cells = faces.map(({ number, box, looks, scores, movement }) => [
        `Face ${number}`, ...box, quoted(model.cells[model.labels.indexOf(looks)] ?? looks),
        ...columns.map((column) => scores[model.cells.indexOf(column)]), movement,
      ]);
      return (cells.length ? cells : [Array(columns.length + 7).fill("")]).map((row, i) => {
        const extra = getExtraValues(faces[i] ?? {});
        return [index, time.toFixed(3), ...row, model.name, ...[...extraColumns].map((name) => extra[name])];
      });
    });
    return new Blob([header, ...rows].map((row) => `${row.join(",")}\n`), { type: "text/csv" });
  }
}
