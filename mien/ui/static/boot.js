// Gradio runs this for each panel, with `element`, `props` and `server` in scope.
const scripts = new URL((window.gradio_config?.root ?? "").replace(/\/$/, "") + props.scripts, location.href).href;
const alert = Object.assign(document.createElement("p"), { className: "error", role: "alert" });
const showAlert = (text) => ((alert.textContent = text), alert.isConnected || element.prepend(alert));

/** A browser never retries a failed import, so none is attempted during an outage. */
async function waitForServer() {
  for (;;) {
    const response = await fetch(`${scripts}/api.js`, { method: "HEAD", cache: "no-store" }).catch(() => null);
    if (response?.ok) return alert.remove();
    showAlert(response?.status === 401
      ? "You are signed out, as after every restart of the server. Reload the page to sign in."
      : "The server cannot be reached. This tab starts as soon as it answers.");
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

waitForServer()
  .then(() => Promise.all(["api", "keyboard", "tabs", `${props.panel}/index`].map((name) => import(`${scripts}/${name}.js`))))
  .then(async ([api, keyboard, tabs, panel]) => {
    tabs.trackTab(element, props.panel);
    await api.waitForAccess(props.panel);
    element.closest(`#mien-${props.panel}`).dataset.ready = "";
    keyboard.helpKeyboard(element);
    return panel.start(element, api.connect(server, props));
  }, () => showAlert("This tab could not be loaded. Reload the page."));
