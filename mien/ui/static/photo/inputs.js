// The ways in for photos: chosen, dropped, pasted, from the camera, and from the Video tab.
import { openCamera, release } from "../camera.js";
import { dropZone, pause } from "../dom.js";
import { onHandOver } from "../tabs.js";

const FIRST_FRAME_TIMEOUT_MS = 3000;

export function onPhotos(root, ui, guard, take) {
  dropZone(ui.drop, (_, files) => take(files));
  document.addEventListener("paste", ({ clipboardData: { files } }) => root.offsetParent && files.length && take([...files]));
  onHandOver("Photo", (file) => take([file]));
  ui.camera.onclick = guard(async () => {
    ui.camera.disabled = true;
    try {
      const file = await photograph(ui);
      if (file) take([file]);
    } finally {
      ui.camera.disabled = false;
    }
  });
}

/** Resolves to a picture from the camera, or to null. The camera is off again either way. */
async function photograph({ booth, boothStage, preview, shoot, leave }) {
  const stream = await openCamera({ video: { facingMode: "user", width: { ideal: 1280 } } });
  try {
    preview.srcObject = stream;
    booth.showModal();
    const [track] = stream.getVideoTracks();
    const taken = new Promise((resolve) => {
      shoot.onclick = track.onended = () => resolve(true);
      booth.onclose = leave.onclick = () => resolve(false);
    });
    preview.onresize = () => preview.videoWidth && boothStage.style.setProperty("--shape", preview.videoWidth / preview.videoHeight);
    const playing = preview.play().catch(() => {});
    if (!(await taken)) return null;
    await Promise.race([playing, pause(track.readyState === "live" ? FIRST_FRAME_TIMEOUT_MS : 0)]);
    const { videoWidth: width, videoHeight: height } = preview;
    if (track.readyState !== "live") throw new Error("The camera was disconnected.");
    if (track.muted || !width) throw new Error("The camera sends no picture. Check its connection, then try again.");
    const canvas = new OffscreenCanvas(width, height);
    canvas.getContext("2d").drawImage(preview, 0, 0);
    return new File([await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 })], "Camera.jpg");
  } finally {
    booth.close();
    release(stream);
  }
}
