"""Many visitors doing mixed work on one server, on loopback.

python -m benchmarks.soak [--visitors 20] [--seconds 300]

It fails on any error or lost label. Labels are counted twice: on the server's disk, and after a
stop, a wiped disk and a restore from the backup.
"""

import argparse
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from annotate.store import open_label_store
from emotion_core import Video
from emotion_core.media.frame import encode_jpeg
from mien import examples
from tests.support.footage import write_video
from tests.support.serving import AppProcess
from tests.support.visitors import SPACE_ENVIRONMENT, SPLIT_FORM, Visitor

_TASK_WEIGHTS = {
    "label": 8,
    "camera": 4,
    "view": 3,
    "photo": 3,
    "export": 1,
    "analyse": 1,
    "retrain": 1,
}
_REPORTED_ACTIONS = (
    "score_frame",
    "save_answers",
    "list_candidates",
    "get_stills",
    "get_timeline",
    "analyse_upload",
    "get_job_status",
)
_FRAME_COUNT, _FRAME_INTERVAL_S = 40, 0.1
_ANSWERS_PER_ROUND, _ANSWER_INTERVAL_S = 12, 0.3
_MAX_PAUSE_S = 4.0
_MIN_LABELS_TO_RETRAIN = 36
_MEMORY_SAMPLES = 10


class SimulatedVisitor(Visitor):
    def __init__(self, app: AppProcess, index: int, clips: list[bytes]) -> None:
        super().__init__(app)
        self.rng, self.clips, self.source = random.Random(index), cycle(clips), ""
        self.photo = encode_jpeg(examples.create_photo())
        self.frame = encode_jpeg(np.asarray(cv2.resize(examples.create_photo(), (640, 360))))
        self.saved: dict[str, str] = {}
        self.latencies: dict[str, list[float]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self.errors: list[str] = []

    def call_action(self, panel: str, action: str, headers: Any = None, /, **arguments: Any) -> Any:
        start_time = time.monotonic()
        value = super().call_action(panel, action, headers, **arguments)
        self.latencies[action].append(time.monotonic() - start_time)
        return value

    def run_tasks(self, deadline: float) -> None:
        task = "analyse"
        while time.monotonic() < deadline:
            try:
                getattr(self, f"simulate_{task}")()
                self.counts[task] += 1
            except Exception as error:
                self.errors.append(f"{task}: {error!r}")
            time.sleep(self.rng.uniform(0, _MAX_PAUSE_S))
            [task] = self.rng.choices(list(_TASK_WEIGHTS), list(_TASK_WEIGHTS.values()))

    def simulate_analyse(self) -> None:
        # Padding makes it a new video each time, so nothing is reused.
        self.source = self.analyse_video(
            next(self.clips) + b"\0\0\0\x10free" + self.rng.randbytes(8)
        )

    def simulate_label(self) -> None:
        candidates = self.list_candidates(self.source, "Ana", "uncertain")[:_ANSWERS_PER_ROUND]
        self.load_images(candidates)
        for candidate in candidates:
            self.save_answer(
                candidate, "Ana", label := self.rng.choice(["happy", "neutral", "sad"])
            )
            self.saved[candidate["id"]] = label
            time.sleep(_ANSWER_INTERVAL_S)

    def simulate_camera(self) -> None:
        stream = self.call_action("live", "open_stream")["stream"]
        for index in range(_FRAME_COUNT):
            next_frame_time = time.monotonic() + _FRAME_INTERVAL_S
            reply = self.score_frame(stream, self.frame, index * _FRAME_INTERVAL_S)
            self.counts["frames scored" if "faces" in reply else "frames dropped"] += 1
            time.sleep(max(0, next_frame_time - time.monotonic()))
        self.call_action("live", "close_stream", stream=stream)

    def simulate_view(self) -> None:
        self.call_action("video", "get_overview", id=self.source)
        self.call_action(
            "video", "get_timeline", id=self.source, start=0, end=12, bin_count=800, event_filter={}
        )
        link = self.run_job("video", "prepare_playback", id=self.source)
        self.http.get(link).raise_for_status()

    def simulate_photo(self) -> None:
        reply = self.call_action(
            "photo", "analyse_upload", path=self.upload_file(self.photo, "photo.jpg")
        )
        self.wait_for_result("photo", reply["job"])

    def simulate_export(self) -> None:
        if self.saved:
            self.export_labels()

    def simulate_retrain(self) -> None:
        if len(self.saved) >= _MIN_LABELS_TO_RETRAIN:
            self.run_job("label", "start_retraining", task="frame", split=SPLIT_FORM)
            self.counts["models retrained"] += 1

    def count_lost_labels(self) -> int:
        """Labels that the server confirmed, and that it lacks or has no crop for."""
        self.call_action("label", "list_sources")
        with open_label_store(self.workspace) as store:
            stored = {
                label.item.id: label.answer.label
                for label in store.list_labels()
                if store.get_image(label.image_name)
            }
        return len(self.saved.items() - stored.items())


def create_clips(example: Path) -> list[bytes]:
    """Vary the exposure, because retraining refuses test images that duplicate training images."""
    images = [frame.bgr() for frame in Video(example).frames()]
    path, clips = example.with_stem("exposure"), []
    for gain in np.linspace(0.75, 1.1, 12).tolist():
        write_video(path, (cv2.convertScaleAbs(image, alpha=gain) for image in images))
        clips.append(path.read_bytes())
    return clips


def preload_models(app: AppProcess, clips: list[bytes]) -> None:
    """Loads every model, so that any later memory growth is due to the load."""
    visitor = SimulatedVisitor(app, -1, clips)
    visitor.simulate_analyse()
    for _ in range(_MIN_LABELS_TO_RETRAIN // _ANSWERS_PER_ROUND):
        visitor.simulate_label()
    for task in _TASK_WEIGHTS:
        getattr(visitor, f"simulate_{task}")()


def run_soak(app: AppProcess, visitors: list[SimulatedVisitor], seconds: float) -> list[float]:
    """The server's resident megabytes, at equal intervals from the start."""
    server, start_time = psutil.Process(app.process.pid), time.monotonic()
    threads = [threading.Thread(target=p.run_tasks, args=(start_time + seconds,)) for p in visitors]
    memory = [server.memory_info().rss / 1e6]
    for thread in threads:
        thread.start()
    for step in range(1, _MEMORY_SAMPLES + 1):
        time.sleep(max(0, start_time + seconds * step / _MEMORY_SAMPLES - time.monotonic()))
        memory.append(server.memory_info().rss / 1e6)
    for thread in threads:
        thread.join()
    return memory


def print_report(visitors: list[SimulatedVisitor], memory: list[float], seconds: float) -> None:
    counts = sum((visitor.counts for visitor in visitors), Counter[str]())
    print("Done:", ", ".join(f"{name} {count}" for name, count in sorted(counts.items())))
    print(f"Memory every {seconds / _MEMORY_SAMPLES:g} s, MB:", *(f"{size:.0f}" for size in memory))
    print(f"{'Request':<16}{'count':>8}{'median':>8}{'95%':>8}{'worst':>8}  (ms)")
    for action in _REPORTED_ACTIONS:
        if latencies := [
            1000 * latency for visitor in visitors for latency in visitor.latencies[action]
        ]:
            figures = "".join(f"{ms:8.0f}" for ms in np.percentile(latencies, [50, 95, 100]))
            print(f"{action:<16}{len(latencies):8}{figures}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        (bucket := Path(directory, "bucket")).mkdir()
        clips = create_clips(examples.write_video(Path(directory)))
        with AppProcess(Path(directory), **SPACE_ENVIRONMENT, MIEN_BACKUP=str(bucket)) as app:
            preload_models(app, clips)
            visitors = [SimulatedVisitor(app, index, clips) for index in range(arguments.visitors)]
            print_report(visitors, run_soak(app, visitors, arguments.seconds), arguments.seconds)
            lost = sum(visitor.count_lost_labels() for visitor in visitors)
            app.stop()
            shutil.rmtree(app.workspace)
            app.start()
            unrestored = sum(visitor.count_lost_labels() for visitor in visitors)
    errors = Counter(error for visitor in visitors for error in visitor.errors)
    for error, count in errors.most_common():
        print(f"{count} × {error}")
    saved = sum(len(visitor.saved) for visitor in visitors)
    print(f"Errors: {errors.total()}. Of {saved} labels, lost: {lost}; after a wipe: {unrestored}.")
    sys.exit(bool(errors or lost or unrestored or not saved))


if __name__ == "__main__":
    main()
