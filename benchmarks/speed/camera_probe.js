// Collects each result's delay in `window.delays`, on Mien's page and on Gradio's stock one.
window.delays = [];
addEventListener("mien:result", ({ detail }) => detail.faces && window.delays.push(detail.delay));

// The stock stream carries no times, so number each frame in its pixels and read the number back.
window.stampFrames = () => {
  const BITS = 12, SIDE = 16, sent = [], seen = new Set();
  const encode = HTMLCanvasElement.prototype.toDataURL;
  HTMLCanvasElement.prototype.toDataURL = function (...options) {
    const pen = this.getContext("2d"), number = sent.push(performance.now()) - 1;
    pen.resetTransform();
    for (let bit = 0; bit < BITS; bit++) {
      pen.fillStyle = (number >> bit) & 1 ? "#fff" : "#000";
      pen.fillRect(bit * SIDE, 0, SIDE, SIDE);
    }
    return encode.apply(this, options);
  };
  const reader = new OffscreenCanvas(BITS * SIDE, SIDE).getContext("2d", { willReadFrequently: true });
  document.addEventListener("load", ({ target }) => {
    if (!target.matches?.("#result img")) return;
    const now = performance.now();
    reader.drawImage(target, 0, 0);
    const { data } = reader.getImageData(0, SIDE / 2, BITS * SIDE, 1);
    let number = 0;
    for (let bit = 0; bit < BITS; bit++) number |= (data[4 * (bit + 0.5) * SIDE] > 127) << bit;
    if (!seen.has(number)) window.delays.push(now - sent[number]);
    seen.add(number);
  }, true);
};
