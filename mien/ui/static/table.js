// Tables of figures, and the notes under them.
import { el } from "./dom.js";

/** A table whose first column names the rows. With `total`, its last row is set apart. */
export function table(head, rows, { total = false } = {}) {
  const line = (cells, tag) => el("tr", {}, cells.map((cell, index) => el(index ? `${tag}.number` : "th", {}, cell)));
  return el(".scrolls", {}, el(total ? "table.totalled" : "table", {}, el("thead", {}, line(head, "th")), el("tbody", {}, rows.map((row) => line(row, "td")))));
}

export const notes = (texts) => el(".notes", {}, texts.map((text) => el("p.muted", {}, text)));
