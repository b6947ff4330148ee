"""The frame type. Video frames stay in YUV, and only the requested pixels are converted."""

import base64
import math
from dataclasses import dataclass
from functools import cached_property

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter
from numpy.typing import DTypeLike, NDArray

Pixels = NDArray[np.uint8]
Matrix = NDArray[np.float64]  # (2, 3): affine map from patch to picture coordinates

BT709_COLORSPACE = 1  # AVCOL_SPC_BT709
_MAX_SAMPLE_STEP = 1.875  # in pixels; a larger sampling step would alias


def build_yuv_to_bgr_matrix(red_weight: float, blue_weight: float) -> NDArray[np.float32]:
    """Return the (3, 4) affine map from 8-bit limited-range YUV to BGR."""
    u, v, green_weight = 2 * (1 - blue_weight), 2 * (1 - red_weight), 1 - red_weight - blue_weight
    green_row = [1, -u * blue_weight / green_weight, -v * red_weight / green_weight]
    linear = np.array([[1, u, 0], green_row, [1, 0, v]])
    linear *= [255 / 219, 255 / 224, 255 / 224]
    return np.c_[linear, -linear @ [16, 128, 128]].astype(np.float32)


_BT601_TO_BGR = build_yuv_to_bgr_matrix(0.299, 0.114)
_BT709_TO_BGR = build_yuv_to_bgr_matrix(0.2126, 0.0722)


@dataclass(eq=False)
class Frame:
    """An upright picture with square pixels, and its timestamp."""

    picture: av.VideoFrame | Pixels  # yuv420p, or (height, width, 3) BGR
    time: float = 0.0  # seconds from the first frame
    index: int = 0  # the number of decoded frames before this one

    @cached_property
    def grey(self) -> Pixels:
        """A video frame's Y plane, without a copy."""
        if not isinstance(self.picture, av.VideoFrame):
            return np.asarray(cv2.cvtColor(self.picture, cv2.COLOR_BGR2GRAY))
        return view_plane(self.picture.planes[0])

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.grey.shape[1], self.grey.shape[0]

    @property
    def is_bt709(self) -> bool:
        return (
            isinstance(self.picture, av.VideoFrame) and self.picture.colorspace == BT709_COLORSPACE
        )

    def bgr(self, scale: float = 1.0) -> Pixels:
        """Return the picture as (height, width, 3), resized by `scale`."""
        width, height = (max(1, round(side * scale)) for side in self.size_wh)
        if not isinstance(self.picture, av.VideoFrame):
            interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
            return np.asarray(
                cv2.resize(self.picture, (width, height), interpolation=interpolation)
            )
        # VideoFrame.reformat shares one reformatter, which is not thread-safe.
        converted = VideoReformatter().reformat(
            self.picture, width, height, "bgr24", interpolation="AREA", threads=1
        )
        return np.asarray(converted.to_ndarray(), np.uint8)

    def to_bgr_fast(self, scale: float) -> Pixels:
        """Like `bgr` at a third of the cost, for a detector: colours are always read as BT.601."""
        if not isinstance(self.picture, av.VideoFrame):
            return self.bgr(scale)
        chroma_size = [max(1, round(side * scale / 2)) for side in self.size_wh]
        u, v = (
            _downscale_plane(view_plane(plane), chroma_size) for plane in self.picture.planes[1:]
        )
        y = _downscale_plane(self.grey, [2 * side for side in chroma_size])
        return np.asarray(cv2.cvtColorTwoPlane(y, cv2.merge([u, v]), cv2.COLOR_YUV2BGR_NV12))

    def extract_grey_patch(self, matrix: Matrix, size_wh: tuple[int, int]) -> Pixels:
        return warp_patch(self.grey, matrix, size_wh)

    def extract_bgr_patch(self, matrix: Matrix, size_wh: tuple[int, int]) -> Pixels:
        if not isinstance(self.picture, av.VideoFrame):
            return warp_patch(self.picture, matrix, size_wh)
        chroma = (warp_patch(view_plane(p), matrix / 2, size_wh) for p in self.picture.planes[1:])
        yuv = cv2.merge([self.extract_grey_patch(matrix, size_wh), *chroma])
        color_matrix = _BT709_TO_BGR if self.is_bt709 else _BT601_TO_BGR
        return np.asarray(cv2.transform(yuv, color_matrix))


def view_plane(plane: VideoPlane, dtype: DTypeLike = np.uint8) -> np.ndarray:
    """Return the plane as a (height, width) array, without a copy."""
    shape, strides = (plane.height, plane.width), (plane.line_size, np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, memoryview(plane), strides=strides)


def _downscale_plane(plane: Pixels, size_wh: list[int]) -> Pixels:
    while plane.shape[1] > 2 * size_wh[0] and len(plane) > 1:
        plane = downscale_by_two(plane)
    return np.asarray(cv2.resize(plane, size_wh, interpolation=cv2.INTER_LINEAR))


def downscale_by_two(picture: Pixels) -> Pixels:
    """OpenCV averages by exactly two several times faster than by any other factor."""
    return np.asarray(cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def warp_patch(picture: Pixels, matrix: Matrix, size_wh: tuple[int, int]) -> Pixels:
    """Sample a patch with replicated borders. Downscaling averages, to prevent aliasing."""
    (xx, xy, x), (yx, yy, y) = matrix.tolist()
    width, height = size_wh
    step, is_supersampled = math.hypot(xx, yx), False
    if step > _MAX_SAMPLE_STEP:  # supersample 2x2
        x, y, is_supersampled = x - (xx + xy) / 4, y - (yx + yy) / 4, True
        xx, xy, yx, yy, step = xx / 2, xy / 2, yx / 2, yy / 2, step / 2
        width, height = 2 * width, 2 * height
    if step > _MAX_SAMPLE_STEP:  # sample from a downscaled copy of the region under the patch
        factor = 2 ** math.ceil(math.log2(step / _MAX_SAMPLE_STEP))
        left, right = _compute_extent(x, xx * width, xy * height, factor, picture.shape[1])
        top, bottom = _compute_extent(y, yx * width, yy * height, factor, picture.shape[0])
        if right > left and bottom > top:
            picture = picture[top:bottom, left:right]
            for _ in range(factor.bit_length() - 1):
                picture = downscale_by_two(picture)
            x, y = (x - left + 0.5) / factor - 0.5, (y - top + 0.5) / factor - 0.5
            xx, xy, yx, yy = xx / factor, xy / factor, yx / factor, yy / factor
    patch = cv2.warpAffine(
        picture,
        np.array([[xx, xy, x], [yx, yy, y]]),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return downscale_by_two(np.asarray(patch)) if is_supersampled else np.asarray(patch)


def _compute_extent(
    start: float, row_span: float, column_span: float, grid: int, size: int
) -> tuple[int, int]:
    """Return the range that a patch reads along one axis, aligned to multiples of `grid`."""
    low = math.floor((start + min(row_span, 0) + min(column_span, 0)) / grid) - 1
    high = math.ceil((start + max(row_span, 0) + max(column_span, 0)) / grid) + 2
    cell_count = size // grid
    low = max(0, min(low, cell_count - 1))
    return low * grid, min(cell_count, max(high, low + 1)) * grid


def encode_jpeg(bgr: Pixels, quality: int = 85) -> bytes:
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def to_jpeg_url(jpeg: bytes | None) -> str | None:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" if jpeg else None


def to_preview_url(frame: Frame, longest_side: int) -> str | None:
    return to_jpeg_url(encode_jpeg(frame.bgr(min(1.0, longest_side / max(frame.size_wh)))))
