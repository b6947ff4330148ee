// The Video tab's screens, and the moves between them.
import { follow, jobProgress, upload } from "../api.js";
import { unsent } from "../camera.js";
import { dropZone, errorsIn, onSubmit, parts, pause, percent, write } from "../dom.js";
import { invitation } from "../identity.js";
import { onHandOver } from "../tabs.js";
import { showLibrary } from "./library.js";
import { recordClip } from "./recorder.js";
import { Setup } from "./setup.js";
import { Viewer } from "./viewer.js";

const SCREENS = ["home", "recorder", "setup", "busy", "viewer"], LIBRARY_POLL_MS = 1000;

export function start(root, call) {
  const ui = parts(root), guard = errorsIn(ui.error);
  const setup = new Setup(ui, call, guard), viewer = new Viewer(ui, call, guard);

  function show(screen) {
    for (const name of SCREENS) ui[name].hidden = name !== screen;
    if (screen !== "viewer") viewer.close();
  }

  function busy(title, text = "One moment…", share = null, cancel = null) {
    if (ui.busy.hidden) show("busy");
    write(ui.busyTitle, title);
    write(ui.busyText, text);
    ui.busyBar.value = share ?? 0;
    ui.busyCancel.hidden = !cancel;
    ui.busyCancel.onclick = cancel || null;
  }

  let visitCount = 0;
  async function home() {
    remember(null);
    show("home");
    const library = await call("get_library");
    showLibrary(ui, library, go);
    pollLibrary(library, ++visitCount);
  }

  async function pollLibrary(library, visit) {
    const isCurrent = () => visit === visitCount && !ui.home.hidden;
    while (library.running.length && isCurrent()) {
      await pause(LIBRARY_POLL_MS);
      if (ui.home.offsetParent) library = await call("get_library").catch(() => library);
      if (isCurrent()) showLibrary(ui, library, go);
    }
  }

  /** A step that falls back to the first screen if it fails. */
  const step = (handler) => guard(async (...args) => {
    try {
      await handler(...args);
    } catch (error) {
      await home().catch(() => {});
      throw error;
    }
  });

  async function view(id) {
    await viewer.open(id, () => show("viewer"));
    remember(id);
  }

  async function configure(digest, settings) {
    await setup.open(digest, settings);
    remember(null);
    show("setup");
  }

  async function watch(job) {
    const cancel = !invitation && guard(() => call("cancel_job", { key: job.key }));
    const id = await follow(call, job, (now) => busy(`Analysing ${now.title}`, jobProgress(now), now.progress, cancel));
    await (id ? view(id) : home());
  }

  async function addFile(file) {
    const stop = new AbortController();
    const onProgress = (share) => busy(`Uploading ${file.name}`, percent(share), share, () => stop.abort());
    onProgress(0);
    const path = await upload(file, { onProgress, signal: stop.signal });
    busy(`Reading ${file.name}`);
    const { digest } = await call("add_upload", { path, name: file.name });
    if (file === unsent.file) unsent.set(null);
    await configure(digest);
  }

  const go = {
    view: step(view),
    configure: step(configure),
    watch: step(watch),
    resume: step(async (id) => watch(await call("resume_analysis", { id }))),
    remove: step(async (action, args) => (await call(action, args), home())),
  };

  dropZone(ui.drop, step(addFile));
  unsent.attach(ui, step(addFile));
  ui.record.onclick = step(async () => {
    unsent.checkEmpty();
    const file = await recordClip(ui, () => show("recorder"));
    unsent.set(file);
    await (file ? addFile(file) : home());
  });
  ui.example.onclick = step(async () => {
    busy("Drawing the example");
    await watch(await call("start_analysis", await call("add_example")));
  });
  onSubmit(ui.pathForm, step(async ({ path }) => {
    busy("Opening");
    const { digest, analysis } = await call("add_path", { path: path.value });
    await (digest ? configure(digest) : analysis ? view(analysis) : home());
  }));
  onSubmit(ui.setup, guard(async () => void go.watch(await call("start_analysis", setup.request()))));
  ui.back.onclick = ui.setupBack.onclick = guard(home);
  ui.again.onclick = () => go.configure(viewer.info.digest, viewer.info.settings);

  if (onHandOver("Video", step(addFile))) return; // a recording from the Live tab

  const last = new URLSearchParams(location.search).get("analysis");
  step(last ? () => view(last) : home)();
}

/** Keeps the open analysis in the address, so that a reload or a bookmark returns to it. */
function remember(id) {
  const address = new URL(location);
  if (id) address.searchParams.set("analysis", id);
  else address.searchParams.delete("analysis");
  history.replaceState(null, "", address);
}
