"""Composing test and benchmark videos from real clips."""

import math
from itertools import chain

import av
import cv2
import numpy as np

from emotion_core import Video

FRAME_RATE = 25
Pane = tuple[int, int, int, int]  # x, y, width, height

# Clips with one face, and the seconds taken from each in rotation.
_SINGLE_FACE_CLIPS = (
    ("conversation_200s.mp4", 30),
    ("acted_happy.mp4", 3),
    ("speech_glasses.mp4", 4.8),
    ("crying_laughing.mp4", 19),
    ("speech_vfr.mp4", 6),
    ("acted_sad.mp4", 3),
    ("acted_surprise.mp4", 3),
)


def iter_looped_frames(clip, start=0.0):
    """Yield the clip's BGR frames from `start`, then repeat the whole clip indefinitely."""
    video = Video(clip)
    while True:
        yield from (frame.bgr() for frame in video.frames(start))
        start = 0.0


def paste_image(canvas, image, pane, centre_x=None, gain=1):
    """Fit `image` inside `pane`, or fill `pane` with the crop around `centre_x` (0 to 1)."""
    x, y, width, height = pane
    if centre_x is not None:
        image_height, image_width = image.shape[:2]
        crop_width = min(image_width, round(image_height * width / height))
        left = int(np.clip(centre_x * image_width - crop_width / 2, 0, image_width - crop_width))
        image = image[:, left : left + crop_width]
    scale = min(width / image.shape[1], height / image.shape[0])
    size = int(image.shape[1] * scale), int(image.shape[0] * scale)
    x, y = x + (width - size[0]) // 2, y + (height - size[1]) // 2
    interpolation = cv2.INTER_AREA if scale < 0.3 else cv2.INTER_LINEAR
    resized = cv2.resize(image, size, interpolation=interpolation)
    canvas[y : y + size[1], x : x + size[0]] = cv2.convertScaleAbs(resized, alpha=gain)


def write_video(path, images, preset="veryfast"):
    """Encode a stream of BGR images with x264's default keyframe interval, as real files have."""
    images = iter(images)
    first_image = next(images)
    with av.open(str(path), "w") as output:
        options = {"preset": preset, "crf": "23"}
        stream = output.add_stream("libx264", rate=FRAME_RATE, options=options)
        stream.cctx.height, stream.cctx.width = first_image.shape[:2]
        for image in chain([first_image], images):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        output.mux(stream.encode(None))
    return path


def compose_single_face(video_directory, seconds):
    """Yield 720p frames with one face. Most of the source clips are pillarboxed."""
    sources = {name: iter_looped_frames(video_directory / name) for name, _ in _SINGLE_FACE_CLIPS}
    schedule = [
        name for name, duration in _SINGLE_FACE_CLIPS for _ in range(round(duration * FRAME_RATE))
    ]
    for index in range(round(seconds * FRAME_RATE)):
        canvas = np.zeros((720, 1280, 3), np.uint8)
        paste_image(canvas, next(sources[schedule[index % len(schedule)]]), (0, 0, 1280, 720))
        yield canvas


def compose_transient_faces(video_directory, seconds, seed=0):
    """Yield one 720p shot of at most 30 s, in which faces of 20 to 50 px appear for 0.3 to 2 s."""
    rng = np.random.default_rng(seed)
    inset = iter_looped_frames(video_directory / "speech_glasses.mp4")
    pane, remaining_frames = (0, 0, 0, 0), 0
    for canvas in compose_single_face(video_directory, min(seconds, 30)):
        if remaining_frames < -FRAME_RATE / 2:
            side = int(rng.integers(32, 80))
            pane = (int(rng.integers(170, 300)), int(rng.integers(0, 600)), side, side)
            remaining_frames = int(rng.uniform(0.3, 2) * FRAME_RATE)
        if remaining_frames > 0:
            paste_image(canvas, next(inset), pane)
        remaining_frames -= 1
        yield canvas


def compose_face_grid(video_directory, seconds, height, face_count):
    """Yield 16:9 frames that are tiled with one face per pane."""
    column_count = math.ceil(math.sqrt(face_count))
    width, row_count = height * 16 // 9, math.ceil(face_count / column_count)
    clip = video_directory / "conversation_200s.mp4"
    sources = [iter_looped_frames(clip, 5 * index) for index in range(face_count)]
    pane_width, pane_height = width // column_count, height // row_count
    for _ in range(round(seconds * FRAME_RATE)):
        canvas = np.zeros((height, width, 3), np.uint8)
        for index, source in enumerate(sources):
            x, y = index % column_count * pane_width, index // column_count * pane_height
            image = next(source)
            margin = (len(image) - image.shape[1] * pane_height // pane_width) // 2
            pane = cv2.resize(image[margin:-margin], (pane_width, pane_height))
            canvas[y : y + pane_height, x : x + pane_width] = pane
        yield canvas


def repeat_video(clip, path, repeat_count):
    """Concatenate `repeat_count` copies of the clip's video stream without re-encoding."""
    with av.open(str(path), "w") as output, av.open(str(clip)) as template:
        duration = template.streams.video[0].duration
        stream = output.add_stream_from_template(template.streams.video[0])
        for index in range(repeat_count):
            with av.open(str(clip)) as source:
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts += index * duration
                        packet.dts += index * duration
                        packet.stream = stream
                        output.mux(packet)
    return path
