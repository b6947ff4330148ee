"""A batch of photos as a CSV file, with one row per face."""

from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from emotion_core.results.columns import to_export_field
from emotion_core.results.table_formats import ExportTable
from emotion_core.storage.schemas import define_column
from mien.server.context import RequestContext
from mien.ui.face_fields import list_face_fields

_BOX_COLUMNS = ("x", "y", "width", "height")
_LEADING_FIELDS = [
    *(pa.field(name, pa.string()) for name in ("file", "caption", "description", "error")),
    *(pa.field(name, pa.int64()) for name in ("face", *_BOX_COLUMNS)),
    pa.field("expression", pa.string()),
    *(pa.field(name, pa.int64()) for name in ("unclear", "measurable")),
]


class Face(BaseModel, extra="allow"):
    """`PhotoFace.to_json()`, as the page sends it back."""

    box: tuple[int, int, int, int]
    scores: dict[str, float]

    def to_row(self) -> dict[str, Any]:
        row = dict(zip(_BOX_COLUMNS, self.box, strict=True))
        for name, value in self:
            row |= value if isinstance(value, dict) else {name: value}
        return row


class Photo(BaseModel):
    file: str
    caption: str = ""
    description: str = ""
    error: str = ""
    faces: list[Face] = []


def export_photos(context: RequestContext, photos: list[Photo]) -> str:
    """A photo without a face gets one row, whose face columns are empty."""
    labels = dict.fromkeys(name for p in photos for face in p.faces for name in face.scores)
    fields = _LEADING_FIELDS + [define_column(n, pa.float64(), "", decimals=4) for n in labels]
    fields += map(to_export_field, list_face_fields(context.engine))
    rows = []
    for photo in photos:
        faces = [face.to_row() | {"face": n} for n, face in enumerate(photo.faces, start=1)]
        rows += [face | dict(photo) for face in faces or [{}]]
    return "".join(ExportTable.from_rows(pa.schema(fields), rows).iter_csv())
