// In words: how safe the labels are from a restart.

const EXTENT = "Clips, analyses and models are not; add a clip again, and its labels are there.";

const GUEST_EXTENT = "Your answers as a guest are restored when you open the shared workspace, once its host has opened Mien.";
const SEVERITY = ["safe", "behind", "failing"];

/** Gives the state of the light, a title, and an explanation: for a guest, the worse of the two workspaces'. */
export function safety({ backup, directory }, copy, host) {
  const own = describeSafety(backup, directory, copy, EXTENT);
  const shared = host && describeSafety(host.backup, null, host.copy, GUEST_EXTENT);
  return shared && SEVERITY.indexOf(shared[0]) >= SEVERITY.indexOf(own[0]) ? shared : own;
}

function describeSafety(backup, folder, copy, copyExtent) {
  if (backup?.isDeleting) {
    return ["failing", "Your data is not fully deleted", "The backup is out of reach, and may still hold your labels. The server keeps trying; to confirm, delete again later."];
  }
  const unrestored = backup?.restoreError ?? (copy.fault?.isRestore && copy.fault.message);
  if (unrestored) return ["failing", "Some labels could not be restored", `${sentence(unrestored)} The backup is kept as it is, and is tried again.`];
  if (backup?.error) return ["failing", "The backup is failing", `${sentence(backup.error)} It is tried again; until then, export your labels to be safe.`];
  if (backup) {
    const text = `Labels, their crops, names and segments are backed up every ${backup.intervalSeconds} seconds. ${EXTENT}`;
    return backup.isBehind ? ["behind", "The next backup is due", text] : ["safe", "Labels are backed up", text];
  }
  if (folder) return ["safe", "Labels are on this computer", "For a second copy, export them, or start Mien with MIEN_BACKUP."];
  if (copy.fault) return ["failing", "This browser's copy is out of date", `${sentence(copy.fault.message)} Export your labels to be safe.`];
  const text = `This server has no backup. If its disk is wiped, labels, their crops, names and segments are restored from this browser. ${copyExtent}`;
  return copy.isBehind ? ["behind", "Updating this browser's copy", text] : ["safe", "This browser keeps a copy", text];
}

const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");
