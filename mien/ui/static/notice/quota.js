// On ZeroGPU, a signed-in visitor's quota is theirs to spend only if requests carry headers that
// the Hub's page hands out. Gradio adds them to queued events, but not to the panels' calls.
import { pause } from "../dom.js";

const HUB = "https://huggingface.co";
const RENEW_MS = 5000;

function askHub() {
  return new Promise((resolve) => {
    // Gradio sets this flag once the Hub's page, around this frame, has answered it.
    if (!window.supports_zerogpu_headers) return resolve({});
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = ({ data }) => resolve(data);
    setTimeout(() => (port1.close(), resolve({})), RENEW_MS);
    window.parent.postMessage("zerogpu-headers", HUB, [port2]);
  });
}

/** Keeps this page's jobs on the visitor's quota. `onRefusal` gets ZeroGPU's reason, or null. */
export async function spendOwnQuota(call, onRefusal) {
  const own = { "X-Mien-Page": crypto.getRandomValues(new Uint32Array(4)).join("-"), "X-Gradio-User": "app" };
  const plainFetch = window.fetch;
  let fromHub = {};
  window.fetch = (address, options) => {
    const { origin, pathname } = new URL(address.url ?? address, location.href);
    if (origin !== location.origin || !pathname.includes("/component_server")) return plainFetch(address, options);
    const headers = new Headers(options?.headers);
    for (const [name, value] of Object.entries({ ...fromHub, ...own })) headers.set(name, value);
    return plainFetch(address, { ...options, headers });
  };
  for (;;) {
    fromHub = await askHub();
    await call("renew_quota").then(onRefusal, () => {});
    await pause(RENEW_MS);
  }
}
