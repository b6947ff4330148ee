"""Recall of the default face search, relative to a search of every frame.

python -m benchmarks.search_recall DATA
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from emotion_core import Engine, Workspace
from tests.support.footage import compose_transient_faces, write_video
from tests.support.search_comparison import compare_searches


def print_counts(name: str, counts: Counter[str]) -> None:
    if counts["faces"]:
        print(
            f"{name}: {counts['faces']} faces, {counts['matched'] / counts['faces']:.1%} matched,"
            f" {counts['same_label'] / max(1, counts['matched']):.1%} with the same label"
        )


def main(video_directory: Path) -> None:
    engine, total = Engine(), Counter[str]()
    with tempfile.TemporaryDirectory() as directory:
        frames = compose_transient_faces(video_directory, 30)
        composed = write_video(Path(directory, "transient_faces.mp4"), frames)
        for clip in (*sorted(video_directory.iterdir()), composed):
            counts = compare_searches(engine, clip, Workspace(Path(directory)))
            total += counts
            print_counts(clip.name, counts)
    print_counts("All clips", total)


if __name__ == "__main__":
    main(Path(sys.argv[1], "videos"))
