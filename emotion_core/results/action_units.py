"""The action units that change during an event, as a suggestion for its reviewer."""

import numpy as np

from emotion_core.results.reader import AnalysisReader
from emotion_core.storage.schemas import ACTION_UNIT_GROUP, ColumnInfo

_MIN_RISE = 0.06
_MIN_RELATIVE_RISE = 0.4  # of the largest
_MAX_UNIT_COUNT = 3


def suggest_action_units(
    reader: AnalysisReader, track: int, onset: float, apex: float, offset: float
) -> str:
    """The units that are higher at `apex` than at both ends, such as "1+2". Empty if none is."""
    fields = reader.exported_fields
    names = [f.name for f in fields if ColumnInfo.from_field(f).group == ACTION_UNIT_GROUP]
    faces = reader.read_faces(*reader.find_row_range(onset - 1e-3, offset + 1e-3))
    faces = faces[faces["track"] == track]
    if len(faces) < 3:
        return ""
    apex_index = abs(reader.times[faces["row"]] - apex).argmin()
    rises = {name: faces[name][apex_index] - np.max(faces[name][[0, -1]]) for name in names}
    ranked = sorted((name for name in names if rises[name] >= _MIN_RISE), key=lambda n: -rises[n])
    units = [name for name in ranked if rises[name] >= _MIN_RELATIVE_RISE * rises[ranked[0]]]
    return "+".join(str(int(name[2:])) for name in sorted(units[:_MAX_UNIT_COUNT]))
