// Handing the visitor a file.
import { el } from "./dom.js";

export const saveLink = (href, download = "") => el("a", { href, download }).click();

export function saveBlob(blob, name) {
  const url = URL.createObjectURL(blob);
  saveLink(url, name);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
