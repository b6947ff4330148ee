"""Input limits for the owner and for visitors."""

import math
from dataclasses import dataclass, field

from emotion_core.config import get_config
from emotion_core.errors import MienError
from emotion_core.media.container import (
    create_clock,
    iter_packets,
    open_container,
    select_video_stream,
)
from emotion_core.media.video import MAX_HOURS, MAX_PIXELS, Video
from emotion_core.storage.archive_limits import ArchiveLimits

GB = 10**9
MAX_MESSAGE_MB = 4
_DEFAULT_QUOTA_GB = 32  # a Space's smallest disk has 50
_WORKSPACES_PER_QUOTA = 4


@dataclass(frozen=True)
class Limits:
    """The defaults are the owner's limits."""

    upload_bytes: int = 20 * GB
    workspace_bytes: float = math.inf
    video_hours: int = MAX_HOURS
    frame_pixels: int = MAX_PIXELS
    answer_count: float = math.inf
    archive: ArchiveLimits = field(default_factory=ArchiveLimits)

    @classmethod
    def for_visitors(cls, quota_bytes: int) -> "Limits":
        workspace_bytes = quota_bytes // _WORKSPACES_PER_QUOTA
        return cls(
            upload_bytes=min(cls.upload_bytes, workspace_bytes // 2),  # half is for playback
            workspace_bytes=workspace_bytes,
            video_hours=3,
            frame_pixels=4096 * 2304,
            answer_count=200_000,
            archive=ArchiveLimits(100_000, 400),
        )

    @property
    def restore_mb(self) -> int:
        """The maximum size of a browser's copy of its labels."""
        return 2 * self.archive.max_unpacked_mb

    def check_video(self, video: Video) -> None:
        (width, height), hours = video.size_wh, self.video_hours
        if width * height > self.frame_pixels:
            raise MienError(f"{video.name}: {width}×{height} is over this server's limit of 4K")
        # The decoder enforces MAX_HOURS itself.
        if hours < MAX_HOURS and _is_longer_than(video, hours * 3600):
            raise MienError(f"{video.name}: longer than this server's limit of {hours} hours")


def _is_longer_than(video: Video, seconds: float) -> bool:
    """Check the packet timestamps too, because a header can understate the duration."""
    if video.measure_duration() > seconds:
        return True
    with open_container(video.path, video.name) as container:
        stream = select_video_stream(container, video.name)
        clock = create_clock(container, stream)
        times = (clock.last for _ in iter_packets(container, stream, clock))
        return any(time is not None and time - video.origin > seconds for time in times)


def read_quota() -> tuple[int, bool]:
    """Return `MIEN_QUOTA_GB` in bytes, and whether it was set."""
    quota_gb = get_config().quota_gb
    return math.ceil((quota_gb or _DEFAULT_QUOTA_GB) * GB), quota_gb is not None


def format_size(size: float) -> str:
    return f"{size / GB:.3g} GB" if size >= 0.9995 * GB else f"{size / 1e6:.3g} MB"
