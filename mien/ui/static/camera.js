// Opening the camera, with a helpful message when it cannot be had.
import { saveBlob } from "./save.js";

const CAUSES = {
  NotAllowedError: "The camera is blocked. Allow it for this page in the browser's address bar, then try again.",
  NotFoundError: "No camera was found. Connect one, then try again.",
  NotReadableError: "The camera could not be started. Another program may be using it.",
};

export async function openCamera(constraints) {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the camera only over HTTPS or on localhost. Open Mien at such an address.");
  }
  try {
    return await navigator.mediaDevices.getUserMedia(constraints);
  } catch (error) {
    throw new Error(CAUSES[error.name] ?? `The camera could not be opened (${error.message || error.name}).`);
  }
}

export const release = (stream) => stream?.getTracks().forEach((track) => track.stop());

const MIN_RECORDING_MS = 1000;

/**
 * Records a stream. `stop()` resolves to the recording as a File, and rejects if it is empty.
 * Until `canStop()`, a click on Stop is the second half of a double click.
 */
export function record(stream) {
  const recorder = new MediaRecorder(stream), chunks = [], began = performance.now();
  const stamp = new Date().toLocaleString("sv").replaceAll(":", "-");
  recorder.ondataavailable = (event) => chunks.push(event.data);
  const finished = new Promise((resolve, reject) => {
    recorder.onstop = () => {
      const file = new File(chunks, `Recording ${stamp}.${chunks[0]?.type.includes("mp4") ? "mp4" : "webm"}`);
      file.size ? resolve(file) : reject(new Error("The camera sent no picture, so nothing was recorded."));
    };
  });
  finished.catch(() => {}); // a cancelled recording is never awaited
  recorder.start(1000);
  return { stop: () => (recorder.stop(), finished), canStop: () => performance.now() - began >= MIN_RECORDING_MS };
}

/** The recording that the server does not have yet. The Live and Video tabs both offer it. */
export const unsent = {
  file: null,
  cards: [],
  set(file) {
    this.file = file;
    for (const card of this.cards) card.hidden = !file;
  },
  checkEmpty() {
    if (this.file) throw new Error("Open or discard your last recording first.");
  },
  attach({ kept, keptOpen, keptSave, keptDiscard }, onOpen) {
    this.cards.push(kept);
    kept.hidden = !this.file;
    keptOpen.onclick = () => onOpen(this.file);
    keptSave.onclick = () => saveBlob(this.file, this.file.name);
    keptDiscard.onclick = () => this.set(null);
  },
};
addEventListener("beforeunload", (event) => unsent.file && event.preventDefault());
