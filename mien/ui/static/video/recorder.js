// Recording a clip with the camera.
import { openCamera, record, release } from "../camera.js";
import { clock } from "../timeline.js";

/** Resolves to the recorded File, or to null if nothing was recorded. */
export async function recordClip(ui, onReady) {
  const video = { width: { ideal: 1280 }, height: { ideal: 720 } };
  const stream = await openCamera({ video, audio: true }).catch(() => openCamera({ video }));
  ui.cameraView.srcObject = stream;
  ui.recordToggle.textContent = "Start recording";
  ui.recordTime.textContent = "Nothing is kept until you record.";
  onReady();

  let recording, began, ticker;
  return new Promise((resolve) => {
    const finish = () => resolve(recording?.stop() ?? null);
    ui.recordCancel.onclick = () => resolve(null);
    ui.recordToggle.onclick = () => {
      if (recording) return recording.canStop() && finish();
      [recording, began] = [record(stream), performance.now()];
      ui.recordToggle.textContent = "Stop and use it";
    };
    ticker = setInterval(() => {
      if (!ui.recorder.offsetParent) finish(); // another tab was opened
      else if (recording) ui.recordTime.textContent = `Recording ${clock((performance.now() - began) / 1000)}`;
    }, 200);
  }).finally(() => {
    clearInterval(ticker);
    release(stream);
  });
}
