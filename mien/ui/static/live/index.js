// The Live tab: turning the camera on and off, and passing its results to the parts that show them.
import { openCamera, release } from "../camera.js";
import { el, errorsIn, parts } from "../dom.js";
import { openInitialTab } from "../tabs.js";
import { Feed } from "./feed.js";
import { Guide } from "./guide.js";
import { History } from "./history.js";
import { personalCard } from "./personal.js";
import { Recorder } from "./recorder.js";
import { saveBlob } from "../save.js";
import { View } from "./view.js";

const PICTURE = { width: { ideal: 640 }, height: { ideal: 480 }, frameRate: { ideal: 30 } };

export function start(root, call) {
  const ui = parts(root), guard = errorsIn(ui.error);
  const history = new History(), view = new View(ui, history);
  const guide = new Guide(ui, call), recorder = new Recorder(ui, guard);
  let feed = null, ticker = null, starting = null;

  const fail = guard((error) => {
    stop();
    throw error;
  });

  function onResult(result) {
    view.show(history.add(result), result);
    guide.hear(result);
    if (ui.csv.disabled) ui.csv.disabled = false;
  }

  async function turnOn() {
    const own = (feed = new Feed(ui.video, call, onResult, fail));
    const choice = ui.cameras.value ? { deviceId: { exact: ui.cameras.value } } : { facingMode: "user" };
    [ui.start.disabled, ui.start.textContent] = [true, "Waiting for the camera…"];
    try {
      const stream = await openCamera({ video: { ...PICTURE, ...choice } });
      if (feed !== own) return release(stream); // the visitor left while the browser was asking
      stream.getVideoTracks()[0].onended = () => fail(new Error("The camera was disconnected."));
      ui.video.srcObject = stream;
      await ui.video.play();
      if (feed !== own) return;
      showRunning(true);
      ui.meter.textContent = "Loading the models…";
      await Promise.all([listCameras(), own.start()]);
      if (feed === own) ticker = setInterval(tick, 500);
    } catch (error) {
      if (feed !== own) return;
      ui.cameras.value = ""; // it may be gone, so the next try takes any camera
      stop();
      throw error;
    }
  }

  const ensureOn = () => (feed ? starting : (starting = turnOn()));

  function stop() {
    guide.abandon();
    recorder.interrupt();
    feed?.stop();
    release(ui.video.srcObject);
    clearInterval(ticker);
    feed = ui.video.srcObject = null;
    view.clear();
    showRunning(false);
  }

  function showRunning(running) {
    ui.cover.hidden = running;
    ui.stop.disabled = ui.record.disabled = !running;
    [ui.start.disabled, ui.start.textContent, ui.meter.textContent] = [false, "Start the camera", ""];
  }

  function tick() {
    const { rate, delay } = feed.measure();
    ui.meter.textContent = rate && !feed.isStalled
      ? `${Math.round(rate)} results/s · ${Math.round(delay)} ms delay · ${feed.model.name} model`
      : "Waiting for the server…";
    if (feed.isStalled) view.clear("No scores are arriving."); // old ones beside a live picture would mislead
    recorder.tick();
  }

  async function listCameras() {
    const cameras = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
    ui.cameras.replaceChildren(...cameras.map(({ deviceId, label }, i) => el("option", { value: deviceId }, label || `Camera ${i + 1}`)));
    ui.cameras.value = ui.video.srcObject?.getVideoTracks()[0].getSettings().deviceId ?? "";
    ui.cameras.hidden = !cameras.length;
  }

  ui.start.onclick = guard(ensureOn);
  ui.stop.onclick = stop;
  ui.cameras.onchange = guard(() => feed && (stop(), ensureOn()));
  ui.mirror.onchange = () => ui.video.classList.toggle("mirrored", ui.mirror.checked);
  ui.video.onresize = () => ui.video.videoWidth && ui.stage.style.setProperty("--shape", ui.video.videoWidth / ui.video.videoHeight);
  ui.csv.onclick = () => saveBlob(history.csv(), "mien-live.csv");
  navigator.mediaDevices?.addEventListener("devicechange", () => feed && listCameras());

  // Gradio keeps a hidden tab alive, with no size.
  new ResizeObserver(() => feed && !root.offsetParent && stop()).observe(root);
  document.addEventListener("visibilitychange", () => feed && document.hidden && stop());
  addEventListener("pagehide", stop);

  personalCard(ui, call, guard, {
    capture: async (expressions, onCaptured) => (await ensureOn(), feed && guide.run(feed, expressions, onCaptured)),
    modelChanged: async () => feed?.model && feed.open(),
  });
  openInitialTab();
}
