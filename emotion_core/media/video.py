"""Decoding a video file into normalised frames."""

import hashlib
import math
from bisect import bisect
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path

import av
from av import AVRational

from emotion_core.errors import MienError
from emotion_core.inference.parallel import get_core_count
from emotion_core.media.container import (
    allows_discontinuities,
    create_clock,
    estimate_frame_interval,
    iter_packets,
    open_container,
    read_stated_duration,
    select_video_stream,
)
from emotion_core.media.frame import Frame
from emotion_core.media.normalization import FrameNormalizer
from emotion_core.media.timestamps import format_time

MAX_HOURS = 12
MAX_PIXELS = 8192 * 4352  # 8K
_MAX_SINGLE_THREAD_PIXELS = 1280 * 720
_DUPLICATE_TIMESTAMP_STEP_S = 0.001  # frames that share a timestamp are spaced by this
_TRUNCATION_WINDOW_S = 0.5  # a decoding error this close to the end indicates truncation
_MIN_SEEK_TIME_S = 60  # before this time, counting packets is as fast as seeking
_ONE_FRAME_PER_PACKET_CODECS = ("h264", "hevc", "av1", "vp9", "prores", "mjpeg")


class Video:
    """A video file. Frames are upright, progressive and SDR, with square pixels and one size."""

    def __init__(
        self, path: str | Path, name: str | None = None, digest: str | None = None
    ) -> None:
        self._known_digest = digest
        self.path = Path(path).expanduser()
        # A name that is not valid Unicode must still be writable as text.
        self.name = (name or self.path.name).encode(errors="replace").decode()
        self.notes: list[str] = []  # the file's anomalies; complete once `frames` is exhausted
        self._origin: float | None = None
        self._size_wh: tuple[int, int] | None = None
        self._is_interlaced = self._needs_transcoding = False
        with open_container(self.path, self.name) as container:
            stream = select_video_stream(container, self.name)
            self.frame_interval = estimate_frame_interval(stream)
            self.duration = read_stated_duration(container, stream)  # None in browser recordings
            container_start = (container.start_time or 0) / av.time_base
            self._is_broadcast = allows_discontinuities(container)
            # AVI stores no display times, and those that FFmpeg guesses are out of order.
            self._lacks_pts = container.format.name == "avi"
            self.codec = stream.cctx.codec.canonical_name
            has_browser_format = stream.cctx.pix_fmt in ("yuv420p", "yuvj420p")
            self._check_size(stream.cctx.width, stream.cctx.height)
        if self._is_broadcast and self.duration and self.duration > MAX_HOURS * 3600:
            self.duration = None  # most likely a clock reset
        self._check_duration(self.duration or 0)
        with closing(self.frames()) as frames:
            first_frame = next(frames, None)
        if first_frame is None:
            raise MienError(f"{self.name}: no frame of this video can be decoded")
        self.size_wh = self._size_wh = first_frame.size_wh
        self.is_bt709 = first_frame.is_bt709
        # Seconds from the container's start (its earliest stream) to the first frame.
        self.start_offset = max(0.0, round(self.origin - container_start, 6))
        # Whether a browser that has the codec displays the stored stream as `frames` yields it.
        self.is_remuxable = has_browser_format and not (self._needs_transcoding or self._lacks_pts)

    @cached_property
    def digest(self) -> str:
        """A hash of the file's content."""
        stat = self.path.stat()
        version = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return self._known_digest or _compute_digest(self.path.resolve(), version)

    @property
    def origin(self) -> float:
        """The first frame's stored timestamp, in seconds."""
        return self._origin or 0.0

    def measure_duration(self) -> float:
        """Return the duration, from the packets if the header's is absent or unreliable."""
        if self.duration and not self._is_broadcast:
            return self.duration
        return (
            max((time for time, _ in self._iter_packet_times()), default=0.0) + self.frame_interval
        )

    def frames(
        self, start: float = 0.0, end: float | None = None, exact_index: bool = True
    ) -> Generator[Frame, None, None]:
        """Yield the frames with `start` <= time < `end`, as far as the file can be read.

        Packets before `start` are counted, not decoded, if the format has one frame per packet.
        With `exact_index=False` they are never decoded, and `Frame.index` is an estimate.
        """
        skip_count, index, seek_time = 0, 0, None
        may_seek = start > _MIN_SEEK_TIME_S and not exact_index
        if may_seek and (keyframe_count := bisect(self._keyframe_times, start)):
            seek_time = self._keyframe_times[keyframe_count - 1]
            index = round(seek_time / self.frame_interval)
        elif start > 0 and (not exact_index or self._has_one_frame_per_packet()):
            margin = max(1.0, 4 * self.frame_interval) if self._lacks_pts else 0.0
            skip_count, index = self._find_entry_point(start - margin)
        try:
            for frame in self._decode_frames(skip_count, index, seek_time):
                if end is not None and frame.time >= end:
                    return
                if frame.time >= start:
                    yield frame
        except av.FFmpegError as error:
            raise MienError(f"{self.name}: its picture cannot be converted ({error})") from error

    @cached_property
    def _keyframe_times(self) -> list[float]:
        """Empty if a seek could give other times than a sequential read."""
        with open_container(self.path, self.name) as container:
            if not container.format.name.startswith(("mov", "matroska")):
                return []
            stream = select_video_stream(container, self.name)
            clock = create_clock(container, stream)
            timestamps = [p.pts for p in iter_packets(container, stream, clock) if p.is_keyframe]
        if clock.jump_times or clock.has_read_error:
            return []
        return sorted(float(t * clock.time_base) - self.origin for t in timestamps if t is not None)

    def _has_one_frame_per_packet(self) -> bool:
        return self.codec in _ONE_FRAME_PER_PACKET_CODECS and not (
            self._is_broadcast or self._is_interlaced or self._lacks_pts
        )

    def _decode_frames(
        self, skip_count: int, index: int, seek_time: float | None
    ) -> Iterator[Frame]:
        self.notes = []
        with open_container(self.path, self.name) as container:
            stream = select_video_stream(container, self.name)
            normalizer = FrameNormalizer(stream, self._size_wh)
            clock, codec = create_clock(container, stream), stream.cctx
            codec.thread_type = "AUTO"
            is_small = codec.width * codec.height <= _MAX_SINGLE_THREAD_PIXELS
            if self.codec == "h264" and is_small and get_core_count() <= 2:
                codec.thread_count = 1  # threads cost 20% more CPU, which the analysis needs
            if seek_time is not None:
                container.seek(round((seek_time + self.origin) / clock.time_base), stream=stream)
            stated_aspect, first_aspect = stream.sample_aspect_ratio, codec.sample_aspect_ratio
            time, duration_ticks = -self.frame_interval, 0
            error_times: list[float] = []
            packets = islice(iter_packets(container, stream, clock), skip_count, None)
            for picture in _decode_packets(codec, packets):
                if picture is None or picture.is_corrupt:
                    error_times.append(max(time, 0.0))
                if picture is None:
                    continue
                self._check_size(picture.width, picture.height)
                time = self._compute_time(picture, clock.time_base, time)
                duration_ticks = picture.duration or 0
                self._check_duration(time)
                # The container's aspect ratio applies until the bitstream's changes.
                aspect = codec.sample_aspect_ratio
                aspect = stated_aspect if aspect == first_aspect else aspect
                aspect = aspect if aspect and 0.25 <= aspect <= 4 else AVRational(1)
                frames = list(normalizer.push_frame(picture, aspect, time, index))
                self._is_interlaced = normalizer.is_interlaced
                self._needs_transcoding = normalizer.needs_transcoding
                yield from frames
                index += 1
                if error_times or clock.jump_times or normalizer.resize_time:
                    self._update_notes(error_times, clock.jump_times, normalizer.resize_time)
            yield from normalizer.flush()
            midway_errors = [t for t in error_times if t < time - _TRUNCATION_WINDOW_S]
            self._update_notes(midway_errors, clock.jump_times, normalizer.resize_time)
            ends_with_error = clock.has_read_error or len(midway_errors) < len(error_times)
            self._note_truncation(time, float(duration_ticks * clock.time_base), ends_with_error)

    def _compute_time(
        self, picture: av.VideoFrame, time_base: AVRational, previous_time: float
    ) -> float:
        """Return the seconds since the first frame, always greater than `previous_time`."""
        timestamp = picture.dts if self._lacks_pts or picture.pts is None else picture.pts
        if timestamp is None:
            return round(previous_time + self.frame_interval, 6)
        if self._origin is None:
            self._origin = float(timestamp * time_base)
        time = timestamp * time_base.numerator / time_base.denominator - self._origin
        if time <= previous_time + 1e-6:
            time = previous_time + _DUPLICATE_TIMESTAMP_STEP_S
        return round(time, 6) + 0.0  # not -0.0

    def _iter_packet_times(self) -> Iterator[tuple[float, bool]]:
        """Yield each packet's display time (-inf if it is not displayed) and keyframe flag."""
        with open_container(self.path, self.name) as container:
            stream = select_video_stream(container, self.name)
            clock = create_clock(container, stream)
            seconds_per_tick = float(clock.time_base)
            for packet in iter_packets(container, stream, clock):
                if packet.pts is None or packet.is_discard:
                    yield -math.inf, False
                else:
                    yield packet.pts * seconds_per_tick - self.origin, packet.is_keyframe

    def _find_entry_point(self, start: float) -> tuple[int, int]:
        """Return the packet index and the frame index of the last keyframe before `start`."""
        entry_packet = entry_frame = frame_count = 0
        entry_time = -math.inf
        for packet_index, (time, is_keyframe) in enumerate(self._iter_packet_times()):
            if is_keyframe and time > start:
                break
            if is_keyframe:
                entry_packet, entry_frame, entry_time = packet_index, frame_count, time
            elif -1e-6 <= time < entry_time:
                entry_frame += 1  # stored after the keyframe but displayed before it: not decoded
            frame_count += time >= -1e-6
        return (entry_packet, entry_frame) if entry_time > 1e-6 else (0, 0)

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_PIXELS:
            raise MienError(f"{self.name}: {width}×{height} is over the limit of 8K")

    def _check_duration(self, seconds: float) -> None:
        if seconds > MAX_HOURS * 3600:
            raise MienError(f"{self.name}: longer than the limit of {MAX_HOURS} hours")

    def _update_notes(
        self, error_times: list[float], jump_times: list[float], resize_time: float | None
    ) -> None:
        self.notes = []
        if error_times:
            self.notes.append(
                f"The picture is damaged from about {format_time(error_times[0])}"
                f" (last seen at {format_time(error_times[-1])}); frames may be missing there."
            )
        if jump_times:
            self.notes.append(
                f"The timestamps jump {len(jump_times)} time(s), first at"
                f" {format_time(jump_times[0] - self.origin)}; times here run on without the jumps."
            )
        if resize_time:
            self.notes.append(
                f"The picture changes size at {format_time(resize_time)};"
                " frames and boxes are fitted to the first size."
            )

    def _note_truncation(self, time: float, frame_duration: float, ends_with_error: bool) -> None:
        """`time` and `frame_duration` are the last frame's."""
        expected_end = None if self._is_broadcast else self.duration
        tolerance = max(0.5, 3 * self.frame_interval)
        if (
            expected_end
            and time + max(self.frame_interval, frame_duration) < expected_end - tolerance
        ):
            self.notes.append(
                f"Reading stopped at {format_time(time)} of {format_time(expected_end)}:"
                " the file seems to be cut short."
            )
        elif ends_with_error:
            self.notes.append(f"Reading stopped at {format_time(time)}, where the file breaks off.")


@lru_cache(maxsize=64)
def _compute_digest(path: Path, _version: tuple[int, ...]) -> str:
    """Cached by the file's `_version`, since hashing a long video takes seconds."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _decode_packets(
    codec: av.VideoCodecContext, packets: Iterable[av.Packet]
) -> Iterator[av.VideoFrame | None]:
    """Yield the decoded pictures, and None for each corrupt packet."""
    for packet in chain(packets, [None]):
        if packet is not None and packet.is_corrupt:
            yield None
        try:
            yield from codec.decode(packet)
        except av.FFmpegError:
            yield None
