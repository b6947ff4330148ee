"""The spotter's output rows."""

from dataclasses import dataclass

from emotion_core.storage import schemas
from emotion_core.storage.tables import Records, build_records

REGIONS = tuple(schemas.ColumnInfo.from_field(schemas.MOVEMENTS.field("region")).categories)
# A strength is a movement's size over the same face's noise level around that time.
DEFAULT_STRENGTH = 1.0
MIN_STRENGTH = 0.7  # weaker candidates are not stored

EVENT = build_records(schemas.MOVEMENTS).dtype
SPAN = build_records(schemas.SPOTTED_SPANS).dtype


@dataclass(frozen=True)
class SpottingResult:
    """Final rows. Each track's are ordered by time, and its spans are often adjacent."""

    events: Records
    spans: Records
