"""`mien video` and the `fer` package, on the same clip and cores."""

import json
import subprocess
from collections import deque
from pathlib import Path

import av

from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.reporting import measure_seconds, print_header, print_row
from tests.support.footage import FRAME_RATE

_CLIP_SECONDS = 120
_RUN_COUNT = 5


def compare_with_fer(context: BenchmarkContext) -> None:
    clip, frame_count = context.get_clip(_CLIP_SECONDS), _CLIP_SECONDS * FRAME_RATE
    fer_rate = _measure_fer_rate(context.fer_python, clip)

    def print_rate(name: str, rate: float, memory: str = "") -> None:
        decimals = 1 if rate < 100 else 0
        print_row(name, f"{rate:,.{decimals}f}", f"{rate / fer_rate:.1f}", memory)

    median = sorted(context.run_video_command(clip) for _ in range(_RUN_COUNT))[_RUN_COUNT // 2]
    print_header("", "Frames a second", "Times `fer`", "Peak memory")
    print_rate("`mien video`", frame_count / median.seconds, f"{median.peak_mb:,.0f} MB")
    print_rate("`fer` 25.10.3", fer_rate)
    print_rate("Decoding alone", frame_count / measure_seconds(_decode_multithreaded, clip))


def _decode_multithreaded(clip: Path) -> None:
    with av.open(str(clip)) as container:
        container.streams.video[0].cctx.thread_type = "AUTO"
        deque(container.decode(video=0), maxlen=0)


def _measure_fer_rate(python: str, clip: Path) -> float:
    command = [python, str(Path(__file__).with_name("fer_peer.py")), str(clip)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"fer exited with {process.returncode}: {process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])["frames_per_second"]
