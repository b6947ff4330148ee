"""Time the `fer` package with its defaults. This script runs in the peers' environment.

`fer` processes frames independently, so a uniform sample of them gives its rate. Its start-up and
the decoding are excluded, in its favour.
"""

import json
import statistics
import sys
import time

import cv2
from fer.fer import FER

_FRAME_STRIDE = 5


def main(clip: str) -> None:
    detector, capture = FER(), cv2.VideoCapture(clip)
    frame_index, durations = 0, []
    while capture.grab():
        if frame_index % _FRAME_STRIDE == 0:
            _, image = capture.retrieve()
            start_time = time.perf_counter()
            detector.detect_emotions(image)
            durations.append(time.perf_counter() - start_time)
        frame_index += 1
    print(json.dumps({"frames_per_second": 1 / statistics.mean(durations[1:])}))


if __name__ == "__main__":
    main(sys.argv[1])
