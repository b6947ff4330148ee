"""Images of one tracked face, read back from the video."""

from emotion_core.errors import MienError
from emotion_core.faces.alignment import compute_face_matrices
from emotion_core.faces.detections import Detections
from emotion_core.media.frame import Pixels
from emotion_core.media.timestamps import format_time
from emotion_core.media.video import Video
from emotion_core.results.reader import AnalysisReader, to_detections

_MAX_DISTANCE_S = 1.0


def find_face(reader: AnalysisReader, track: int, time: float) -> Detections:
    """The track's face in the frame nearest to `time`."""
    rows = reader.find_row_range(time - _MAX_DISTANCE_S, time + _MAX_DISTANCE_S)
    records = reader.read_faces(*rows)
    records = records[records["track"] == track]
    if not len(records):
        raise MienError(f"this face is not on screen at {format_time(time)}")
    distances = abs(reader.times[records["row"]] - time)
    return to_detections(records[[distances.argmin()]])


def read_face_sequence(
    video: Video, face: Detections, start: float, end: float, size: int
) -> list[tuple[float, Pixels]]:
    """Each frame's time and BGR crop. The crop is fixed, so all movement in it is the face's."""
    matrix = compute_face_matrices(face, size, span=1.35, drop=-0.04)[0]
    frames = video.frames(max(0.0, start), end, exact_index=False)
    return [(frame.time, frame.extract_bgr_patch(matrix, (size, size))) for frame in frames]
