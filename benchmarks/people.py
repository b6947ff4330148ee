"""The fraction of speakers' frames on the correct person: in one studio, and in a debate."""

import csv
import json
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emotion_core import Engine, Workspace
from emotion_core.media.frame import Pixels
from tests.support import studio
from tests.support.footage import FRAME_RATE, Pane, iter_looped_frames, paste_image, write_video

WIDTH, HEIGHT = 960, 540
_INSET: Pane = (800, 380, 150, 150)
# Each person's clips, and where across the picture their face is.
_PEOPLE = {
    "conversation": (["conversation_200s.mp4"], 0.5),
    "glasses": (["speech_glasses.mp4"], 0.5),
    "actor": (
        [f"acted_{name}.mp4" for name in ("neutral", "happy", "sad", "fear", "surprise")],
        0.5,
    ),
    "suit": (["speech_vfr.mp4"], 0.5),
    "laughing": (["crying_laughing.mp4"], 0.66),
}
_CROWDS = ("crowd_1080p.mp4", "small_faces.mp4")
_LAYOUTS: dict[str, list[Pane]] = {
    "close-up": [(0, 0, WIDTH, HEIGHT)],
    "wide": [(320, 150, 320, 260)],
    "two-way": [(10, 40, 390, 440), (405, 40, 390, 440)],
    "three-way": [(10, 110, 255, 320), (270, 110, 255, 320), (530, 110, 255, 320)],
    "wall": [(20, 10, 480, 420), (540, 220, 240, 300)],
    "crowd": [],
}
_LAYOUT_PROBABILITIES = (0.38, 0.1, 0.2, 0.1, 0.1, 0.12)

GroundTruth = list[list[tuple[str, Pane]]]  # per frame, who is in which pane


def compose_debate(
    videos: Path, seconds: float, seed: int, ground_truth: GroundTruth
) -> Iterator[Pixels]:
    """Three speakers and a permanent inset, chosen by the seed. Fills `ground_truth` as it goes."""
    rng = np.random.default_rng(seed)
    *speakers, interpreter = rng.permutation(list(_PEOPLE))[:4].tolist()

    def open_source(name: str) -> Iterator[Pixels]:
        clip = videos / rng.choice(_PEOPLE[name][0])
        return iter_looped_frames(clip, rng.uniform(0, 190 if name == "conversation" else 2))

    inset = open_source(interpreter)
    backdrop = np.full((HEIGHT, WIDTH, 3), (80, 40, 25), np.uint8)
    while len(ground_truth) < seconds * FRAME_RATE:
        layout = str(rng.choice(list(_LAYOUTS), p=_LAYOUT_PROBABILITIES))
        panes, names = _LAYOUTS[layout], rng.permutation(speakers).tolist()
        names = names[:1] * 2 if layout == "wall" else names[: len(panes)]
        sources = {name: open_source(name) for name in dict.fromkeys(names)}
        crowd = None if panes else iter_looped_frames(videos / rng.choice(_CROWDS))
        exposure = rng.uniform(0.85, 1.1)  # cameras never quite match
        for _ in range(int(FRAME_RATE * (rng.uniform(2, 4) if crowd else rng.uniform(3, 10)))):
            canvas = backdrop.copy()
            if crowd:
                paste_image(canvas, next(crowd), (0, 0, WIDTH, HEIGHT))
            pictures = {name: next(frames) for name, frames in sources.items()}
            for number, (name, pane) in enumerate(zip(names, panes, strict=True)):
                gain = exposure * (0.75 if layout == "wall" and not number else 1)
                paste_image(canvas, pictures[name], pane, _PEOPLE[name][1], gain)
            paste_image(canvas, next(inset), _INSET, _PEOPLE[interpreter][1])
            ground_truth.append([("inset", _INSET), *zip(names, panes, strict=True)])
            yield canvas


def score_people(frames_csv: Path, ground_truth: GroundTruth) -> dict[str, Any]:
    """A speaker's frame is right only if their face was found and given to their own person."""
    found: dict[tuple[int, int], str] = {}
    crowd_counts: Counter[str] = Counter()
    with frames_csv.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["person"]]
    rows.sort(key=lambda row: int(row["height"]))  # so that a pane keeps its largest face
    for row in rows:
        x, y = int(row["x"]) + int(row["width"]) / 2, int(row["y"]) + int(row["height"]) / 2
        panes = [pane for _, pane in ground_truth[int(row["frame"])]]
        inside = (i for i, (a, b, w, h) in enumerate(panes) if a <= x < a + w and b <= y < b + h)
        if (pane_index := next(inside, None)) is None:
            crowd_counts[row["person"]] += 1
        else:
            found[int(row["frame"]), pane_index] = row["person"]

    assignments: dict[str, Counter[str | None]] = defaultdict(Counter)
    for frame, placements in enumerate(ground_truth):
        for pane_index, (name, _) in enumerate(placements):
            assignments[name][found.get((frame, pane_index))] += 1
    owner = {name: counts.most_common(1)[0][0] for name, counts in assignments.items()}
    distinct = {p for p, n in Counter(owner.values()).items() if n == 1} - {None, "Others"}
    speakers = [name for name in assignments if name != "inset"]
    correct_count = sum(
        assignments[name][owner[name]] for name in speakers if owner[name] in distinct
    )
    return {
        "speakers": speakers,
        "speaker_frames_on_the_right_person": correct_count
        / sum(assignments[n].total() for n in speakers),
        "detected_frames_on_the_right_person": correct_count
        / sum(assignments[n].total() - assignments[n][None] for n in speakers),
        "passing_faces_in_others": crowd_counts["Others"] / max(1, crowd_counts.total()),
        "people": len({row["person"] for row in rows} - {"Others"}),
        "tracks": len({row["track"] for row in rows}),
    }


def run_debate(
    videos: Path, directory: Path, seconds: float, seed: int, engine: Engine
) -> dict[str, Any]:
    ground_truth: GroundTruth = []
    clip = write_video(
        directory / "debate.mp4", compose_debate(videos, seconds, seed, ground_truth), "ultrafast"
    )
    engine.analyse_video(clip, workspace=Workspace(directory)).export(directory)
    return score_people(directory / "frames.csv", ground_truth)


def run_studio(
    clips: Sequence[tuple[str, Path]], transition: str, directory: Path, engine: Engine
) -> dict[str, Any]:
    images, people = studio.join_clips(clips, transition)
    ground_truth = [[(person, (0, 0, studio.WIDTH, studio.HEIGHT))] for person in people]
    clip = write_video(directory / "studio.mp4", images, "ultrafast")
    engine.analyse_video(clip, workspace=Workspace(directory)).export(directory)
    return score_people(directory / "frames.csv", ground_truth)


if __name__ == "__main__":
    data, engine = Path(sys.argv[1]), Engine()
    for name, clips in studio.list_studio_clips(data).items():
        for transition in studio.TRANSITIONS:
            with tempfile.TemporaryDirectory() as directory:
                scores = run_studio(clips, transition, Path(directory), engine)
            print(json.dumps({"studio": name, "transition": transition, **scores}))
    for seed in map(int, sys.argv[2:] or ["100"]):
        with tempfile.TemporaryDirectory() as directory:
            print(json.dumps(run_debate(data / "videos", Path(directory), 600, seed, engine)))
