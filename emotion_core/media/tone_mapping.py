"""Conversion of HDR (HLG, PQ) and other BT.2020 video to 8-bit SDR BT.709.

PyAV's FFmpeg lacks zscale and libplacebo, and swscale's colour mapping takes seconds to build its
table for each reader. Here colour is converted at chroma resolution, and luma by a lookup table.
Linear light is relative to reference white, which BT.2408 sets at 203 cd/m².
"""

from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc
from numpy.typing import NDArray

from emotion_core.media.frame import BT709_COLORSPACE, build_yuv_to_bgr_matrix, view_plane

_PQ, _HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_REFERENCE_WHITE_NITS, _HLG_PEAK_NITS, _PQ_PEAK_NITS = 203, 1000, 10_000
_HLG_SYSTEM_GAMMA, _SDR_GAMMA = 1.2, 2.4
_KNEE = 0.6  # linear light up to this level is preserved, and higher levels are compressed
_UINT16_MAX = 2**16 - 1
_ROOT_SCALE = _UINT16_MAX / 8  # sqrt(linear light) to a table index; 8² exceeds PQ's peak

# All in BGR order.
_BT2020_LUMINANCE = np.array([[0.0593, 0.6780, 0.2627]])
_BT2020_TO_BT709 = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]]
)
_YUV10_TO_BGR16 = build_yuv_to_bgr_matrix(0.2627, 0.0593) * [0.25, 0.25, 0.25, 1] * 257
_BGR_TO_YUV = np.c_[np.linalg.inv(build_yuv_to_bgr_matrix(0.2126, 0.0722)[:, :3]), [16, 128, 128]]


def needs_tone_mapping(picture: av.VideoFrame) -> bool:
    return picture.color_trc in (_PQ, _HLG) or picture.color_primaries == ColorPrimaries.BT2020


def apply_tone_mapping(picture: av.VideoFrame, transfer: int) -> av.VideoFrame:
    """Convert limited-range BT.2020 yuv420p10le with the ColorTrc `transfer` to yuv420p."""
    y, u, v = (view_plane(plane, np.uint16) for plane in picture.planes)
    small_y = cv2.resize(y, u.shape[::-1], interpolation=cv2.INTER_AREA)
    small_yuv = _convert_pixels(cv2.merge([small_y, u, v]), transfer)
    # The table is exact for greys; the correction adds the effect of chroma on luma.
    luma_table = _build_luma_table(transfer)
    correction = cv2.subtract(small_yuv[0], cv2.LUT(small_y, luma_table))
    correction = cv2.resize(correction, y.shape[::-1], interpolation=cv2.INTER_LINEAR)
    planes = cv2.add(cv2.LUT(y, luma_table), correction), small_yuv[1], small_yuv[2]

    output = av.VideoFrame(picture.width, picture.height, "yuv420p")
    for plane, values in zip(output.planes, planes, strict=True):
        view_plane(plane)[:] = cv2.convertScaleAbs(values)
    output.colorspace, output.color_range = BT709_COLORSPACE, ColorRange.MPEG
    output.color_trc, output.color_primaries = ColorTrc.BT709, ColorPrimaries.BT709
    return output


def _convert_pixels(yuv: np.ndarray, transfer: int) -> tuple[np.ndarray, ...]:
    """Convert (height, width, 3) uint16 pixels to float32 Y, U and V planes on the 8-bit scale."""
    light = cv2.LUT(cv2.transform(yuv, _YUV10_TO_BGR16), _build_linear_table(transfer))
    if transfer == _HLG:
        luminance = cv2.transform(light, _BT2020_LUMINANCE)
        gain = np.power(luminance, _HLG_SYSTEM_GAMMA - 1) * (_HLG_PEAK_NITS / _REFERENCE_WHITE_NITS)
        light = cv2.multiply(light, cv2.merge([gain] * 3))
    light = cv2.transform(light, _BT2020_TO_BT709 * _ROOT_SCALE**2).clip(0, float(_UINT16_MAX**2))
    indices = np.sqrt(light).astype(np.uint16)
    bgr = cv2.LUT(indices, _build_output_table(transfer))
    return tuple(cv2.split(cv2.transform(bgr, _BGR_TO_YUV)))


@cache
def _build_linear_table(transfer: int) -> NDArray[np.float32]:
    """Map a 16-bit signal to linear light (scene light for HLG), as BT.2100 defines."""
    signal = np.linspace(0, 1, _UINT16_MAX + 1)
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        light = ratio ** (1 / 0.1593017578125) * _PQ_PEAK_NITS / _REFERENCE_WHITE_NITS
    elif transfer == _HLG:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, highlights)
    else:
        light = signal**_SDR_GAMMA
    return light.astype(np.float32)


@cache
def _build_output_table(transfer: int) -> NDArray[np.float32]:
    """Map the scaled square root of linear light to an SDR signal from 0 to 255."""
    light = (np.arange(_UINT16_MAX + 1) / _ROOT_SCALE) ** 2
    if transfer in (_PQ, _HLG):
        excess = np.maximum(light - _KNEE, 0)
        light = np.minimum(light, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    return (255 * np.minimum(light, 1) ** (1 / _SDR_GAMMA)).astype(np.float32)


@cache
def _build_luma_table(transfer: int) -> NDArray[np.float32]:
    greys = np.full((1, _UINT16_MAX + 1, 3), 512, np.uint16)
    greys[..., 0] = np.arange(_UINT16_MAX + 1)
    return _convert_pixels(greys, transfer)[0]
