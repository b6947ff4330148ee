"""Gradio's stock webcam stream around the same engine, as the baseline of camera.py.

The page encodes each frame's index in its pixels, and reads it back from the result.
"""

import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import cv2
import gradio as gr
import numpy as np

from emotion_core import Engine
from emotion_core.media.frame import Frame, Pixels
from emotion_core.pipeline.live.stream import LiveStream


def run_server(port: int, interval_s: float) -> None:
    engine = Engine()
    background = ThreadPoolExecutor(1)
    streams: dict[object, LiveStream] = defaultdict(lambda: LiveStream(engine, background))

    def annotate_frame(rgb: Pixels | None, request: gr.Request) -> Pixels | None:
        if rgb is None:
            return None
        stream = streams[request.session_hash]
        result = stream.process_frame(Frame(np.ascontiguousarray(rgb[..., ::-1]), time.monotonic()))
        annotated = rgb.copy()
        for face in result.faces:
            x, y, width, height = face.box
            cv2.rectangle(annotated, (x, y), (x + width, y + height), (255, 255, 255), 2)
            cv2.putText(annotated, face.looks, (x, y + height + 20), 0, 0.7, (255, 255, 255))
        return annotated

    with gr.Blocks(analytics_enabled=False) as blocks, gr.Row():
        camera = gr.Image(sources=["webcam"], streaming=True, elem_id="camera")
        result = gr.Image(streaming=True, format="jpeg", elem_id="result")
        camera.stream(
            annotate_frame, camera, result, stream_every=interval_s, concurrency_limit=None
        )
    blocks.launch(server_name="127.0.0.1", server_port=port, run_history=False, quiet=True)


if __name__ == "__main__":
    run_server(int(sys.argv[1]), float(sys.argv[2]))
