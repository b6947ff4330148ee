// The header's Workspace button and its dialog.
import { post } from "../api.js";
import { copy, guestCopy } from "../copy.js";
import { errorsIn, parts, percent, plural, write } from "../dom.js";
import { becomeStranger, guestAccess, invitation } from "../identity.js";
import { Invitations } from "./invitations.js";
import { safety } from "./safety.js";

const REFRESH_MS = 10_000;

export function start(root, call) {
  const ui = parts(root), guard = errorsIn(ui.error), invitations = new Invitations(ui, call, guard, refresh);
  let status;
  const stuckCopy = () => [copy, guestCopy].find((one) => one?.fault?.isRestore);

  function show() {
    if (!status) return;
    const [state, title, text] = safety(status, copy, invitations.host && { ...invitations.host, copy: guestCopy });
    ui.light.dataset.state = ui.backupLight.dataset.state = state;
    ui.open.title = title;
    write(ui.backupTitle, title);
    write(ui.backupText, text);
    write(ui.alarm, state === "failing" ? `${title}. ${text}` : "");
    ui.alarm.hidden = state !== "failing";
    ui.stuck.hidden = !stuckCopy();
    ui.where.textContent = status.directory
      ? `Everything is kept in ${status.directory}.`
      : "Private, and tied to this browser: clearing its data for this site loses the way in.";
    ui.meter.hidden = ui.deleting.hidden = Boolean(status.directory);
    ui.open.hidden = false;
    invitations.show(status);
  }

  async function refresh() {
    const before = status, wasSettled = before && !copy.following && !copy.fault;
    status = await call("get_status");
    const { backup, directory: folder, isInviting } = status;
    if (backup?.isDeleting) await copy.discard().catch(() => {}); // or it would undo the deletion
    // A copy from before the server had a backup is kept until the backup has its labels.
    const isHeld = Boolean(await copy.id());
    const isTakenOver = backup && wasSettled && !backup.isBehind && !backup.error;
    copy.isKept = !folder && (!backup || (isHeld && !isTakenOver));
    if (isHeld && isTakenOver && !folder) await copy.discard();
    if (!before || isInviting || before.isInviting || copy.fault) copy.follow({ isRoutine: true }); // guests add labels unseen
    if (guestCopy) {
      await invitations.check();
      guestCopy.isKept = !backup && !guestAccess.error;
      guestCopy.follow({ isRoutine: true });
    }
    show();
  }

  function attach(browserCopy, headers) {
    browserCopy.onChange = show;
    browserCopy.attach({
      send: (file, id) => post(`restore?id=${id}`, file, undefined, headers),
      async fetchPart(held) {
        const response = await post("copy", held, undefined, headers), told = response.headers.get("X-Mien-Part");
        return told ? { ...JSON.parse(told), blob: await response.blob() } : response.json();
      },
    });
  }
  attach(copy);
  if (guestCopy) attach(guestCopy, { "X-Mien-Invitation": invitation });
  ui.discard.onclick = guard(async () => {
    if (!confirm("Discard this browser's copy? Labels that only it holds are lost.")) return;
    await stuckCopy()?.discard();
    location.reload();
  });

  ui.open.onclick = guard(async () => {
    ask(false);
    ui.inviteStatus.textContent = "";
    ui.dialog.showModal();
    const [{ answers, used, share, fullness }] = await Promise.all([call("get_usage"), refresh()]);
    ui.usage.textContent = `${plural(answers, "answer")} · ${used}${share ? ` of ${share}` : ""} in use`;
    ui.fullness.style.width = percent(Math.min(1, fullness));
  });
  ui.dialog.onkeydown = (event) => event.stopPropagation(); // the tabs' own keys would label or play

  function ask(isAsking) {
    [ui.asking.hidden, ui.confirming.hidden] = [isAsking, !isAsking];
  }
  ui.delete.onclick = () => (ask(true), ui.keep.focus(), ui.confirming.scrollIntoView({ block: "nearest" }));
  ui.keep.onclick = () => (ask(false), ui.delete.focus());
  ui.confirm.onclick = guard(async () => {
    ui.confirm.disabled = ui.keep.disabled = true;
    await copy.deleteAlong(() => call("delete_everything"))
      .catch((error) => refresh().catch(() => {}).then(() => Promise.reject(error)))
      .finally(() => (ui.confirm.disabled = ui.keep.disabled = false));
    becomeStranger();
  });

  (async function keepUp() {
    await refresh().catch(() => {}); // each tab says so itself when the server is away
    setTimeout(keepUp, REFRESH_MS);
  })();
}
