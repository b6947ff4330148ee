// Hearing of each camera frame as early as the browser allows.

const SAME_FRAME_MS = 12;

/** Calls `onFrame({ picture, size, captured, close })` until `signal` fires. `captured` is on performance.now()'s clock. */
export function watchFrames(video, onFrame, signal) {
  if (window.MediaStreamTrackProcessor) return void fromTrack(video, onFrame, signal);
  onShown(video, signal, (captured) => onFrame({ picture: video, size: [video.videoWidth, video.videoHeight], captured, close() {} }));
}

function onShown(video, signal, handler) {
  video.requestVideoFrameCallback((now, { captureTime }) => {
    if (signal.aborted) return;
    onShown(video, signal, handler);
    handler(captureTime ?? now);
  });
}

/** Chromium hands over a frame without waiting for the screen, but stamps it by another clock. */
async function fromTrack(video, onFrame, signal) {
  const reader = new MediaStreamTrackProcessor({ track: video.srcObject.getVideoTracks()[0] }).readable.getReader();
  let stamp, offset = Infinity;
  // No frame arrives before it is captured, which bounds the offset. The video element makes it exact.
  onShown(video, signal, (captured) => {
    if (Math.abs(stamp + offset - captured) < SAME_FRAME_MS) offset = captured - stamp;
  });
  signal.addEventListener("abort", () => reader.cancel());
  for (let next; !(next = await reader.read()).done; ) {
    const picture = next.value;
    stamp = picture.timestamp / 1000;
    offset = Math.min(offset, performance.now() - stamp);
    onFrame({ picture, size: [picture.displayWidth, picture.displayHeight], captured: stamp + offset, close: () => picture.close() });
  }
}
