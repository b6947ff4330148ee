"""Normalising decoded pictures to upright, progressive, square-pixel SDR yuv420p of one size."""

import struct
from collections import deque
from collections.abc import Iterator
from fractions import Fraction

import av
from av import AVRational
from av.filter import Graph
from av.video.reformatter import ColorRange

from emotion_core.media.frame import Frame
from emotion_core.media.tone_mapping import apply_tone_mapping, needs_tone_mapping

_BT2020_COLORSPACE = 9


class FrameNormalizer:
    """Pictures that are already normal pass through; others go through an FFmpeg filter graph."""

    def __init__(self, stream: av.VideoStream, size_wh: tuple[int, int] | None = None) -> None:
        self.size_wh = size_wh  # set by the first frame; later sizes are letterboxed to it
        self.is_interlaced = False
        self.resize_time: float | None = None
        # Whether a picture needed a step that browsers omit or disagree on.
        self.needs_transcoding = False
        # The container's crop: top, bottom, left, right. The decoder applies only the codec's.
        self._crop = struct.unpack(
            "<4I", stream.cctx.coded_side_data.get("frame_cropping", bytes(16))
        )
        self._input_format: tuple[object, ...] = ()
        self._hdr_transfer: int | None = None
        self._graph: Graph | None = None
        self._pending: deque[tuple[float, int]] = deque()  # the deinterlacer delays by one frame

    def push_frame(
        self, picture: av.VideoFrame, pixel_aspect: AVRational, time: float, index: int
    ) -> Iterator[Frame]:
        self.is_interlaced |= bool(picture.interlaced_frame)
        hdr_transfer = picture.color_trc if needs_tone_mapping(picture) else None
        geometry = (picture.width, picture.height, picture.rotation, pixel_aspect)
        input_format = (geometry, picture.format.name, hdr_transfer, self.is_interlaced)
        if input_format != self._input_format:
            yield from self.flush()
            self._input_format, self._hdr_transfer = input_format, hdr_transfer
            self._graph = _build_graph(picture, self._select_filters(picture, pixel_aspect, time))
        if self._graph is None:
            yield self._create_frame(picture, time, index)
            return
        picture.pts = index
        self._pending.append((time, index))
        self._graph.vpush(picture)
        yield from self._pull_frames(self._graph)

    def flush(self) -> Iterator[Frame]:
        if self._graph:
            self._graph.vpush(None)
            yield from self._pull_frames(self._graph)
        self._pending.clear()

    def _pull_frames(self, graph: Graph) -> Iterator[Frame]:
        while True:
            try:
                picture = graph.vpull()
            except (BlockingIOError, EOFError):
                return
            yield self._create_frame(picture, *self._pending.popleft())

    def _create_frame(self, picture: av.VideoFrame, time: float, index: int) -> Frame:
        if self._hdr_transfer is not None:
            picture = apply_tone_mapping(picture, self._hdr_transfer)
        return Frame(picture, time, index)

    def _select_filters(
        self, picture: av.VideoFrame, pixel_aspect: AVRational, time: float
    ) -> list[str]:
        filters = ["bwdif=mode=send_frame:deint=interlaced"] if self.is_interlaced else []
        top, bottom, left, right = self._crop
        size = (picture.width - left - right, picture.height - top - bottom)
        if any(self._crop) and min(size) > 0:
            filters.append(f"crop={size[0]}:{size[1]}:{left}:{top}:exact=1")
        else:
            size = (picture.width, picture.height)
        orientation, is_mirrored = _select_orientation_filters(picture)
        is_hdr = self._hdr_transfer is not None
        self.needs_transcoding |= bool(filters) or is_mirrored or is_hdr
        filters += orientation

        if pixel_aspect != 1:
            size = (2 * round(size[0] * pixel_aspect / 2), size[1])
        if "transpose" in orientation:
            size = size[::-1]
        width, height = self.size_wh = self.size_wh or size
        if size != self.size_wh:
            self.resize_time = self.resize_time or time
            zoom = min(width / size[0], height / size[1])
            size = (max(2, round(size[0] * zoom) // 2 * 2), max(2, round(size[1] * zoom) // 2 * 2))

        pixel_format = "yuv420p10le" if is_hdr else "yuv420p"
        is_normal = (
            picture.format.name == pixel_format
            and picture.color_range != ColorRange.JPEG
            and (picture.width, picture.height) == self.size_wh
            and (not is_hdr or picture.colorspace == _BT2020_COLORSPACE)
        )
        if filters or not is_normal:
            options = "out_range=tv:out_color_matrix=bt2020nc" if is_hdr else "out_range=tv"
            filters += [
                f"scale={size[0]}:{size[1]}:{options}",
                f"format={pixel_format}",
                "setsar=1",
            ]
        if size != self.size_wh:
            filters.append(f"pad={width + width % 2}:{height + height % 2}:-1:-1")  # even only
            filters.append(f"crop={width}:{height}:0:0:exact=1")
        return filters


def _select_orientation_filters(picture: av.VideoFrame) -> tuple[list[str], bool]:
    """Return the filters that apply the picture's display matrix, and whether it mirrors."""
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return [], False
    xx, xy, _, yx, yy = struct.unpack_from("5i", bytes(matrix))
    if abs(xy) > abs(xx):
        filters = ["transpose"] + ["hflip"] * (yx < 0) + ["vflip"] * (xy < 0)
    else:
        # Without the copy, vflip only negates the row stride, which NumPy cannot view.
        filters = ["hflip"] * (xx < 0) + ["vflip", "copy"] * (yy < 0)
    return filters, xx * yy < xy * yx


def _build_graph(picture: av.VideoFrame, filters: list[str]) -> Graph | None:
    if not filters:
        return None
    graph = Graph()
    source = graph.add_buffer(
        width=picture.width, height=picture.height, format=picture.format, time_base=Fraction(1, 25)
    )
    nodes = [graph.add(name, args or None) for name, _, args in (f.partition("=") for f in filters)]
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    return graph
