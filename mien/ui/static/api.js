// Talking to the server: actions, uploads and jobs.
import { copy, guestCopy } from "./copy.js";
import { pause } from "./dom.js";
import { guestAccess, invitation, visitor } from "./identity.js";

export const root = new URL("../../..", import.meta.url).href.replace(/\/$/, "");

const UNREACHABLE = "The server cannot be reached. Check that it is running, then try again.";
const SIGNED_OUT = "You are signed out, as after every restart of the server. Reload the page to sign in.";
const ASK_FIRST_BYTES = 2e6, FAR_FROM_DONE_S = 5, REST_MS = 750;

const SHARED_PANELS = ["video", "label"];

/** A guest's Video and Label tabs start only once the invitation has been accepted. */
export const waitForAccess = (panel) => invitation && SHARED_PANELS.includes(panel) && guestAccess.granted;

/** Gives `call(action, arguments)`, which resolves to the action's value or throws its error. */
export function connect(server, { panel, max_message_mb: mostMb }) {
  const changesLabels = SHARED_PANELS.includes(panel), labelCopy = guestCopy ?? copy;
  return async function call(action, args = {}, mayRestore = true) {
    const message = { action, with: args, visitor, invitation, copy: panel === "label" ? await labelCopy.id() : null };
    const reply = await server.call(message).catch(() => null);
    if (reply?.restore && mayRestore) return labelCopy.restore().then(() => call(action, args, false));
    if (reply?.isRevoked) guestAccess.update(reply.error);
    if (!reply && JSON.stringify(message).length > mostMb * 2 ** 20) throw new Error(`This is over the limit of ${mostMb} MB for one message.`);
    if (!reply || !("value" in reply)) throw new Error(reply?.error ?? (await whySilent()));
    if (changesLabels && action !== "get_job_status") labelCopy.follow();
    return reply.value;
  };
}

const whySilent = () =>
  fetch(import.meta.url, { method: "HEAD", cache: "no-store" }).then(({ status }) => (status === 401 ? SIGNED_OUT : UNREACHABLE), () => UNREACHABLE);

/** Calls one of Mien's own routes. Resolves to the response, or throws its error. */
export async function post(route, body, signal, headers = {}) {
  const options = { method: "POST", headers: { "X-Mien-Visitor": visitor, ...headers }, body: body instanceof Blob ? body : JSON.stringify(body), signal };
  const response = await fetch(`${root}/gradio_api/mien/${route}`, options).catch((error) => {
    throw signal?.aborted ? error : new Error(UNREACHABLE);
  });
  if (!response.ok) throw new Error(refusal(response.status, await response.text()));
  return response;
}

function refusal(status, text) {
  try {
    return status === 401 ? SIGNED_OUT : JSON.parse(text).error ?? UNREACHABLE;
  } catch {
    return status === 413 ? "too large for this server" : UNREACHABLE; // a proxy's answer
  }
}

/** Resolves to the file's path on the server. Gradio's own helper reports no progress. */
export async function upload(file, { onProgress = () => {}, signal } = {}) {
  try {
    if (file.size > ASK_FIRST_BYTES) await post(`capacity?bytes=${file.size}`, {}, signal);
    return await new Promise((resolve, reject) => {
      const request = new XMLHttpRequest(), form = new FormData();
      form.append("files", file);
      request.open("POST", `${root}/gradio_api/upload`);
      request.setRequestHeader("X-Mien-Visitor", visitor);
      request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
      request.onerror = () => reject(new Error(UNREACHABLE));
      request.onabort = () => reject(new DOMException("Cancelled", "AbortError"));
      request.onload = () =>
        request.status === 200 ? resolve(JSON.parse(request.responseText)[0]) : reject(new Error(refusal(request.status, request.responseText)));
      signal?.addEventListener("abort", () => request.abort());
      request.send(form);
    });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error(`${file.name}: ${error.message}`);
  }
}

/** Follows a job to its end. Resolves to its result, or to null if it was cancelled or `signal` fired. */
export async function follow(call, job, onProgress, signal) {
  while (job.state === "waiting" || job.state === "running") {
    if (signal?.aborted) return null;
    onProgress(job);
    if (job.seconds_left > FAR_FROM_DONE_S) await pause(REST_MS); // the page may share its cores with the job
    job = await call("get_job_status", { key: job.key });
  }
  if (job.state === "failed") throw new Error(job.error);
  return signal?.aborted ? null : job.result;
}

export function jobProgress(job) {
  if (job.state === "waiting" && job.ahead) return `Waiting, with ${job.ahead} ahead in the queue`;
  if (!job.progress) return "Starting…";
  const left = job.seconds_left;
  const rest = left === null ? "" : ` · about ${left < 90 ? `${Math.ceil(left)} s` : `${Math.round(left / 60)} min`} left`;
  return `${Math.floor(job.progress * 100)}%${rest}`;
}
