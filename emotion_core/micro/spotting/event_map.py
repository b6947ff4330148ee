"""The flow map of one event, in HTNet's training crop and scaling."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from emotion_core.media.frame import Pixels
from emotion_core.micro.crop import Crop
from emotion_core.micro.flow import FlowMethod, compute_face_flow, encode_flow_map

# The training faces do not speak, so the half of the face outside the event is attenuated.
# Gains at the eyes, and from the nose tip down:
_REGION_GAINS = {"brow": (1.0, 0.3), "nose": (1.0, 1.0), "mouth": (0.3, 1.0), "chin": (0.3, 1.0)}


def compute_event_map(
    endpoints: Sequence[tuple[Pixels, NDArray[np.floating]]],
    apex: Pixels,
    region: str,
    crop: Crop,
    method: FlowMethod = "dis",
) -> Pixels:
    """`endpoints` holds the grey image and the landmarks of the onset and of the offset.

    Constant-velocity motion cancels in the mean of the two flows to the apex.
    """
    flow = np.mean(
        [compute_face_flow(image, apex, landmarks, crop, method) for image, landmarks in endpoints],
        axis=0,
    )
    face_y = (np.linspace(0, 1, len(flow)) - crop.eye_y) / crop.eyes_to_mouth
    gains = np.interp(face_y, [0.1, 0.5], _REGION_GAINS[region]).astype(np.float32)
    return encode_flow_map(flow * gains[:, None, None])
