// From each key to the first painted frame that has the next face decoded.
() => {
  const desk = document.querySelector("[data-part=desk]"), face = desk.querySelector(".face img");
  Object.assign(window, { seen: [], waits: [] });
  addEventListener("keydown", () => seen.push(desk.dataset.item), true);
  addEventListener("keydown", async ({ timeStamp }) => {
    await face.decode().catch(() => {});
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    waits.push(desk.dataset.item ? performance.now() - timeStamp : 1e4);
  });
}
