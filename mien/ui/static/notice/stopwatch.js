// Gradio 6.34 leaves its loading screen's stopwatch running on every animation frame, which keeps
// an idle page drawing. It has no handle, so it is known by its call to the clock.

export function stopGradiosStopwatch() {
  const now = performance.now.bind(performance);
  // Straight after the stopwatch's turn, the newest request for a frame is its own.
  const cancelNewest = () => cancelAnimationFrame(requestAnimationFrame(() => {}) - 1);
  performance.now = () => {
    if (new Error().stack.includes("/statustracker-")) queueMicrotask(cancelNewest);
    return now();
  };
  requestAnimationFrame(() => delete performance.now);
}
