// Who this browser is on a shared server, and whose workspace its Video and Label tabs show.
import { forget, keysUnder, recall, remember } from "./memory.js";

/** The secret that names this browser's workspace. */
function visitorSecret() {
  const fresh = [...crypto.getRandomValues(new Uint8Array(16))].map((b) => b.toString(16).padStart(2, "0")).join("");
  try {
    if (!localStorage.getItem("mien.visitor")) localStorage.setItem("mien.visitor", fresh);
    return localStorage.getItem("mien.visitor");
  } catch {
    return fresh; // storage is blocked, so the workspace lasts as long as the page
  }
}
export const visitor = visitorSecret();

// An invitation follows the "#", which browsers send to no server.
const linked = () => new URLSearchParams(location.hash.slice(1)).get("join");
const offered = linked();
if (offered) {
  remember("invitation", { version: 1, text: offered, isOpen: true });
  history.replaceState(null, "", location.pathname + location.search);
  if (parent !== window) parent.postMessage({ hash: "" }, "https://huggingface.co"); // a Space's own address bar
}
const kept = offered ? { text: offered, isOpen: true } : recall("invitation");
export const isNewGuest = Boolean(offered), hasInvitation = Boolean(kept), invitation = kept?.isOpen ? kept.text : null;
document.documentElement.toggleAttribute("data-guest", Boolean(invitation));

/** Whether the server accepts the invitation. While it does not, the shared tabs are hidden. */
export const guestAccess = {
  onChange() {},
  update(error) {
    document.documentElement.toggleAttribute("data-revoked", Boolean(error));
    if (!error) this.grant();
    this.onChange((this.error = error));
  },
};
guestAccess.granted = new Promise((resolve) => (guestAccess.grant = resolve));

addEventListener("hashchange", () => linked() && location.reload());
addEventListener("storage", ({ key, newValue }) => key === "mien.visitor" && newValue !== visitor && restart());

/** Loads the page anew, without the analysis that its address may name. */
function restart() {
  const address = new URL(location);
  address.searchParams.delete("analysis");
  history.replaceState(null, "", address);
  location.reload();
}

export function switchWorkspace(toShared) {
  remember("invitation", { ...kept, version: 1, isOpen: toShared });
  restart();
}

export function dropInvitation() {
  forget("invitation");
  restart();
}

export function becomeStranger() {
  keysUnder("").forEach(forget);
  restart();
}
