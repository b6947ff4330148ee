"""The position of the face in a flow map."""

from dataclasses import dataclass

MAP_SIZE = 28


@dataclass(frozen=True)
class Crop:
    """Positions as fractions of the map's side. The face is upright and horizontally centred.

    Face coordinates are independent of the crop: x is in eye distances from the midline, and y
    runs from 0 at the eyes to 1 at the mouth corners.
    """

    eye_distance: float
    eye_y: float
    mouth_y: float

    @property
    def eyes_to_mouth(self) -> float:
        return self.mouth_y - self.eye_y


# Measured on the published maps of the MEGC 2019 composite.
CROPS = {
    "tight": Crop(eye_distance=0.50, eye_y=0.24, mouth_y=0.73),  # brows to chin
    "wide": Crop(eye_distance=0.47, eye_y=0.38, mouth_y=0.79),  # with the forehead
}
