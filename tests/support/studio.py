"""Joining clips of single speakers into one video, with the person in each frame known."""

from itertools import islice

import cv2
import numpy as np

from emotion_core import Video

WIDTH, HEIGHT = 360, 288
TRANSITIONS = ("cut", "dissolve", "fade", "tint")
_DISSOLVE_FRAMES, _FADE_FRAMES = 25, 8
_SAME_READER = {"swwp2s": "pwij3p"}  # one man is in both clips


def list_studio_clips(data):
    """(person, path) lists of two studios: actors who each appear twice, and GRID readers."""
    actors = [sorted(data.glob(f"acted_speech/*_{take}.mp4")) for take in ("angry_1", "happy_2")]
    readers = [data / "grid/s1/bbaf2n.mp4", *sorted(data.glob("grid/others/*"))]
    return {
        "actors": [(path.name[:2], path) for paths in actors for path in paths],
        "readers": [(_SAME_READER.get(path.stem, path.stem), path) for path in readers],
    }


def read_centre_crops(path, frame_count=75):
    """The first frames, scaled to cover WIDTH x HEIGHT and cropped to it."""
    images = []
    for frame in islice(Video(path).frames(), frame_count):
        image = frame.bgr(max(WIDTH / frame.size_wh[0], HEIGHT / frame.size_wh[1]))
        top, left = (image.shape[0] - HEIGHT) // 2, (image.shape[1] - WIDTH) // 2
        images.append(image[top : top + HEIGHT, left : left + WIDTH].copy())
    return images


def join_clips(clips, transition):
    """The images, and the person in each. In a dissolve, that is the more opaque one.

    "fade" goes through black. "tint" cuts, and recolours the second half of each clip.
    """
    joined, people = [], []
    for person, path in clips:
        images = read_centre_crops(path)
        for index, image in enumerate(images):
            if transition == "fade":
                gain = min(index, len(images) - 1 - index, _FADE_FRAMES) / _FADE_FRAMES
                image[:] = cv2.convertScaleAbs(image, alpha=gain)
            elif transition == "tint" and 2 * index > len(images):
                image[:] = cv2.transform(image, np.diag([1.4, 0.9, 0.55]))
        overlap = _DISSOLVE_FRAMES if joined and transition == "dissolve" else 0
        for index in range(-overlap, 0):
            weight = 1 + index / (overlap + 1)
            joined[index] = cv2.addWeighted(
                joined[index], 1 - weight, images[overlap + index], weight, 0
            )
            people[index] = person if weight > 0.5 else people[index]
        joined += images[overlap:]
        people += [person] * (len(images) - overlap)
    return joined, people
