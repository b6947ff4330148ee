// The browser's copy of its labels, for a server whose disk may be wiped. It is a list of backup
// parts in IndexedDB, and nothing replaces it before the server has taken it in.
import { invitation } from "./identity.js";
import { forget, recall, remember } from "./memory.js";

const VERSION = 1, SOON_MS = 1500, DELETING_MS = 300_000;
const settled = (request, event = "onsuccess") => new Promise((resolve, reject) => {
  request[event] = () => resolve(request.result);
  request.onerror = request.onabort = () => reject(new Error("This browser's storage is blocked or full."));
});

let database;
async function shelf(mode) {
  database ??= settled(Object.assign(indexedDB.open("mien", VERSION), {
    onupgradeneeded: ({ target }) => target.result.createObjectStore("copy"),
  }));
  return (await database).transaction("copy", mode).objectStore("copy");
}
const read = async (key) => settled((await shelf("readonly")).get(key));

/** `change` gets the copy as it is now, since another tab may have moved it on. */
async function update(key, change) {
  const store = await shelf("readwrite"), reading = store.get(key);
  reading.onsuccess = () => {
    const changed = change(reading.result);
    changed ? store.put(changed, key) : store.delete(key);
  };
  await settled(store.transaction, "oncomplete");
}

const isDeleting = () => Date.now() - recall("deleting") < DELETING_MS;

const createCopy = (key, { promise: server, resolve: attached } = Promise.withResolvers()) => ({
  isKept: false, isBehind: false, fault: null, onChange() {},

  /** `fetchPart(held)` and `send(file, id)` reach the server. */
  attach: attached,
  id: () => read(key).then((held) => held?.id, () => null),
  discard: () => update(key, () => null),

  restore() {
    return (this.restoring ??= this.reporting(async () => {
      const held = await read(key);
      if (isDeleting()) throw new Error("This workspace is being deleted.");
      if (held) await (await server).send(new File(held.parts, "labels.jsonl.gz"), held.id);
    }, true).finally(() => (this.restoring = null)));
  },

  /** Brings the copy up to date soon, once for any number of calls until then. */
  follow({ isRoutine = false } = {}) {
    if (!this.isKept) return;
    [this.isAsked, this.isBehind] = [true, this.isBehind || !isRoutine];
    this.onChange();
    this.following ??= setTimeout(async () => {
      this.isAsked = false;
      await this.reporting(() => this.catchUp()).catch(() => {});
      [this.following, this.isBehind] = [null, this.isAsked];
      this.isAsked ? this.follow() : this.onChange();
    }, isRoutine ? 0 : SOON_MS);
  },

  async catchUp() {
    const held = await read(key), { id, cursor, parts = [] } = held ?? {};
    const part = await (await server).fetchPart({ id, cursor, part_count: parts.length });
    if (part.restore) return this.restore().then(() => (this.isAsked = true));
    if (!part.blob) return;
    await update(key, (now) => {
      if (isDeleting() || `${now?.cursor}` !== `${cursor}`) return (this.isAsked = !isDeleting()), now;
      return { id: part.id, cursor: part.cursor, parts: [...(part.isFull ? [] : parts), part.blob] };
    });
  },

  async reporting(work, isRestore = false) {
    try {
      await work();
      this.fault = null;
    } catch (error) {
      this.fault = { message: error.message, isRestore: isRestore || Boolean(error.isRestore) };
      throw Object.assign(error, { isRestore: this.fault.isRestore });
    } finally {
      this.onChange();
    }
  },

  /** No tab may bring the labels back while the server deletes them. */
  async deleteAlong(deleteOnServer) {
    remember("deleting", Date.now());
    try {
      await deleteOnServer();
      await discardAllCopies().catch(() => {}); // where storage is blocked there is no copy
    } catch (error) {
      forget("deleting");
      throw error;
    }
  },
});

const discardAllCopies = async () => settled((await shelf("readwrite")).clear());

export const copy = createCopy("labels");
/** The answers that this browser has given in the workspace of its invitation. */
export const guestCopy = invitation ? createCopy(`guest.${invitation.slice(0, 32)}`) : null;
