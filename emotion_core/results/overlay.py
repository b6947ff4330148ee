"""Each frame's boxes and labels: as data for the player, and drawn into a video."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from emotion_core.expression.config import ADJECTIVES
from emotion_core.expression.palette import UNMEASURED, build_palette
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.draw import LabelledBox, draw_boxes
from emotion_core.media.encode import encode_video
from emotion_core.media.frame import Frame
from emotion_core.media.video import Video
from emotion_core.pipeline.face_columns import iter_json_values
from emotion_core.pipeline.measures import clip_boxes
from emotion_core.results.identities import OTHERS_NAME, IdentityResolver
from emotion_core.results.reader import NOT_SPOTTED, FaceChunk


def iter_frames_with_faces(
    identities: IdentityResolver, start: float, end: float
) -> Iterator[dict[str, Any]]:
    reader = identities.reader
    for chunk in reader.iter_chunks(start, end):
        faces, rows = _iter_faces(identities, chunk), slice(chunk.low, chunk.high)
        frames = zip(reader.frames[rows].tolist(), reader.face_counts[rows].tolist(), strict=True)
        for (index, time, shot), face_count in frames:
            visible = [face for face in islice(faces, face_count) if face]
            yield {"frame": index, "time": time, "shot": shot, "faces": visible}


def render_overlay(
    video: Video, identities: IdentityResolver, path: Path, on_progress: ProgressCallback | None
) -> None:
    reader = identities.reader
    colours = {entry["name"]: entry["colour"] for entry in build_palette(reader.state.labels)}

    def draw_frames() -> Iterator[Frame]:
        results = iter_frames_with_faces(identities, reader.start, reader.end)
        result = next(results, None)
        for frame in video.frames(reader.start, reader.end - 1e-4, exact_index=False):
            while result and result["time"] < frame.time:
                result = next(results, None)
            if on_progress:
                on_progress(frame.time - reader.start, reader.end - reader.start)
            if not result or result["time"] != frame.time or not result["faces"]:
                yield frame
                continue
            image = frame.bgr()
            boxes = [
                LabelledBox(face["box"], _format_caption(face), colours[face["looks"]])
                for face in result["faces"]
            ]
            draw_boxes(image, boxes)
            yield Frame(image, frame.time, frame.index)

    encode_video(video, draw_frames(), path, reader.start)


def _iter_faces(identities: IdentityResolver, chunk: FaceChunk) -> Iterator[dict[str, Any] | None]:
    """One item for each face of the chunk: None for a hidden person's."""
    reader = identities.reader
    label_names = [entry["name"] for entry in build_palette(reader.state.labels)]
    for track, box, label_index, scores, speech, values in zip(
        chunk.faces["track"].tolist(),
        clip_boxes(chunk.faces["xywh"], reader.size_wh).tolist(),
        chunk.label_indices.tolist(),
        chunk.scores.astype(float).round(3).tolist(),
        chunk.speech.tolist(),
        iter_json_values(reader.exported_fields, chunk.faces),
        strict=True,
    ):
        person = identities.get_person(track)
        face = {
            "person": person.name,
            "box": box,
            "looks": label_names[label_index],
            "scores": dict(zip(reader.state.labels, scores, strict=True)),
            "track": track,
            "speaking": None if speech == NOT_SPOTTED else bool(speech),
        }
        yield None if person.hidden else face | values


def _format_caption(face: dict[str, Any]) -> str:
    person, label = face["person"], face["looks"]
    if label == UNMEASURED:
        return "" if person == OTHERS_NAME else person
    return f"{person} looks {ADJECTIVES[label]}" if label in ADJECTIVES else f"{person}: {label}"
