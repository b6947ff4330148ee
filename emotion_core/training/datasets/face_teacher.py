"""The face network's teacher, MediaPipe's Face Landmarker, run in a subprocess."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.training.datasets import face_teacher_worker

IMAGE_SIZE = 224

# A (224, 224, 3) BGR image -> one record of `face_teacher_worker`.
Teacher = Callable[[NDArray[np.uint8]], NDArray[np.float32]]


@contextmanager
def open_teacher(python: Path, weights: Path) -> Iterator[Teacher]:
    """`python` is an interpreter that has `mediapipe`; `weights` is face_landmarker.task."""
    for path in (python, weights):
        if not path.is_file():
            raise MienError(f"{path}: no such file")
    command = [str(python), "-I", face_teacher_worker.__file__, str(weights), str(IMAGE_SIZE)]
    pipe, record_bytes = subprocess.PIPE, 4 * face_teacher_worker.RECORD_LENGTH
    with (
        TemporaryFile() as log,
        subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=log) as process,
    ):

        def label_image(bgr: NDArray[np.uint8]) -> NDArray[np.float32]:
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):  # reported below, with the worker's own message
                process.stdin.write(bgr[..., ::-1].tobytes())
            record = b""
            while len(record) < record_bytes:
                if not (chunk := process.stdout.read(record_bytes - len(record))):
                    process.wait()
                    log.seek(0)
                    cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise MienError(f"{python}: MediaPipe failed on {weights.name} ({cause})")
                record += chunk
            return np.frombuffer(record, np.float32)

        yield label_image
