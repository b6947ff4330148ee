"""Raw CASME II: directories of frames, and the coding sheet."""

import re
from pathlib import Path

import numpy as np

from emotion_core.errors import MienError
from emotion_core.faces.detector import FaceDetector
from emotion_core.faces.photo_search import search_photo
from emotion_core.media.frame import Frame
from emotion_core.media.image import read_image
from emotion_core.micro.crop import CROPS
from emotion_core.micro.flow import flow_map
from emotion_core.storage.sheets import Row, read_table
from emotion_core.training.datasets.flow_set import FlowSet, Sample, resolve_category

_REQUIRED_COLUMNS = dict.fromkeys(
    ("Subject", "Filename", "OnsetFrame", "ApexFrame", "OffsetFrame", "Estimated Emotion"), ()
)


def read_casme(directory: Path, sheet: Path) -> FlowSet:
    """Compute each clip's onset-to-apex flow map in every crop."""
    rows = read_table(sheet, _REQUIRED_COLUMNS, {"Action Units": ()})
    detector = FaceDetector()
    samples, notes, others_count = [], [], 0
    for row in rows:
        emotion = row["Estimated Emotion"].lower()
        if not (category := resolve_category(row.location, "", emotion)):
            others_count += 1
            continue
        subject = f"sub{_parse_integer(row, 'Subject'):02}"
        name = f"{subject}/{row['Filename']}"
        onset_index = _parse_integer(row, "OnsetFrame")
        if row["ApexFrame"] in ("/", ""):
            apex_index = (onset_index + _parse_integer(row, "OffsetFrame")) // 2
            notes.append(
                f"{row.location}: ApexFrame is not coded; using the middle frame {apex_index}"
            )
        else:
            apex_index = _parse_integer(row, "ApexFrame")
        if apex_index <= onset_index:
            notes.append(
                f"{row.location}: skipped {name}, because its apex (frame {apex_index}) is not"
                f" after its onset (frame {onset_index})"
            )
            continue
        onset = _read_frame(directory, name, onset_index, row)
        apex = _read_frame(directory, name, apex_index, row)
        if np.array_equal(onset.grey, apex.grey):
            notes.append(
                f"{row.location}: skipped {name}, because onset and apex are the same image"
            )
            continue

        faces = search_photo(onset, detector)
        if not faces:
            notes.append(f"{row.location}: skipped {name}: no face in frame {onset_index}")
            continue
        landmarks = faces.landmarks[faces.xywh[:, 2].argmax()]

        views = {
            key: flow_map(onset.grey, apex.grey, landmarks, crop) for key, crop in CROPS.items()
        }
        samples.append(
            Sample(name, subject, "casme2", category, emotion, row["Action Units"], views)
        )
    return FlowSet.from_samples(samples, sheet.name, others_count, notes)


def _parse_integer(row: Row, column: str) -> int:
    if not (match := re.fullmatch(r"(?:sub)?(\d+)(?:\.0+)?", row[column].lower())):
        raise MienError(f"{row.location}: {column} must be an integer, got '{row[column]}'")
    return int(match[1])


def _read_frame(directory: Path, clip: str, frame_index: int, row: Row) -> Frame:
    # The official archives nest the subjects in CASME2-RAW or Cropped.
    for root in (directory, *sorted(directory.iterdir())):
        for prefix in ("", "reg_"):
            if (path := root / clip / f"{prefix}img{frame_index}.jpg").is_file():
                try:
                    return read_image(path)
                except MienError as error:  # the file name alone is ambiguous
                    raise MienError(f"{path.parent}: {error}") from error
    raise MienError(
        f"{row.location}: found no {clip}/img{frame_index}.jpg or reg_img{frame_index}.jpg"
        f" in {directory}"
    )
