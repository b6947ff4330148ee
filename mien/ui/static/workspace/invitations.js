// Inviting co-annotators, and being somebody's guest.
import { write } from "../dom.js";
import { dropInvitation, guestAccess, hasInvitation, invitation, isNewGuest, switchWorkspace } from "../identity.js";
import { forget, recall, remember } from "../memory.js";
import { openTab } from "../tabs.js";

export class Invitations {
  constructor(ui, call, guard, refresh) {
    // The server keeps only a digest, so this browser alone can show the link again.
    Object.assign(this, { ui, call, given: recall("invited")?.text });
    ui.invite.onclick = guard(async () => {
      remember("invited", { version: 1, text: (this.given = await call("create_invitation")) });
      await refresh();
      ui.inviteStatus.textContent = "";
      ui.copyLink.focus();
    });
    ui.withdraw.onclick = guard(async () => {
      await call("revoke_invitation");
      forget("invited");
      this.given = null;
      await refresh();
      ui.inviteStatus.textContent = "The link no longer works.";
      ui.invite.focus();
    });
    ui.link.onfocus = () => ui.link.select();
    ui.copyLink.onclick = async () => {
      const isCopied = await navigator.clipboard?.writeText(ui.link.value).then(() => true, () => false);
      if (!isCopied) ui.link.focus();
      ui.inviteStatus.textContent = isCopied ? "Copied." : "Selected; now copy it.";
    };
    ui.leave.onclick = () => switchWorkspace(false);
    ui.rejoin.onclick = () => switchWorkspace(true);
    ui.dropInvitation.onclick = dropInvitation;
    ui.invited.hidden = !hasInvitation;
    ui.rejoin.hidden = Boolean(invitation);
    guestAccess.onChange = (error) => {
      if (error) this.host = null;
      write(ui.bannerText, error
        ? `The shared workspace cannot be opened: ${error}.`
        : "You are a guest: Video and Label show the workspace that you were invited to. Your own is kept.");
      ui.banner.classList.toggle("error", Boolean(error));
      ui.banner.hidden = false;
    };
    if (isNewGuest) guestAccess.granted.then(() => openTab("Label"));
  }

  show({ isInviting, space, directory: folder }) {
    const { ui } = this, text = recall("invited")?.text ?? this.given, hasLink = isInviting && Boolean(text);
    // A framed Space is reached by its page on the Hub, which hands the "#" on to the frame.
    const page = space && parent !== window ? `https://huggingface.co/spaces/${space}` : location.origin + location.pathname;
    const link = hasLink ? `${page}#join=${text}` : "";
    ui.privateSpace.hidden = !space;
    if (ui.link.value !== link) ui.link.value = link;
    [ui.inviting.hidden, ui.linkRow.hidden, ui.invite.hidden, ui.withdraw.hidden] = [Boolean(folder), !hasLink, hasLink, !isInviting];
  }

  /** Called periodically, so that an idle guest also learns of a revocation. `call` reports that. */
  async check() {
    const host = await this.call("check_invitation", { invitation }).catch(() => undefined);
    if (host === null) dropInvitation(); // the visitor's own link
    if (!host) return;
    this.host = host;
    guestAccess.update(null);
  }
}
