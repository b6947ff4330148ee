"""Inference API for images and videos."""

from pathlib import Path

import numpy as np

from emotion_core.errors import MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import Frame
from emotion_core.media.video import Video
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.photo import PhotoFace, analyse_face_crop, analyse_photo
from emotion_core.pipeline.request import AnalysisRequest
from emotion_core.pipeline.runner import run_analysis
from emotion_core.pipeline.settings import Settings
from emotion_core.results.analysis import Analysis
from emotion_core.storage.workspace import Workspace


class Engine(ModelSet):
    """Loads the models once. Threads may share an engine.

    `model` and `micro_model` are each a directory or a Hub repo id (`owner/name@revision`); the
    default is the shipped one. `device` is as for `MIEN_DEVICE`. An engine switches off OpenCV's
    thread pool, because Mien runs whole frames in parallel; `cv2.setNumThreads(-1)` restores it.
    """

    def analyse_image(
        self, image: str | Path | np.ndarray | Frame, cropped: bool = False
    ) -> list[PhotoFace]:
        """The faces, from left to right, in a file or a (height, width, 3) RGB uint8 array.

        With `cropped`, the whole image is taken as one face.
        """
        from emotion_core.media.image import read_image  # videos do not need its codecs

        if isinstance(image, np.ndarray):
            if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
                raise MienError(
                    "an image array must be (height, width, 3) RGB of type uint8,"
                    f" got {image.shape} {image.dtype}"
                )
            image = Frame(np.ascontiguousarray(image[..., ::-1]))
        frame = image if isinstance(image, Frame) else read_image(Path(image))
        return analyse_face_crop(self, frame) if cropped else analyse_photo(self, frame)

    def analyse_video(
        self,
        video: str | Path | Video,
        settings: Settings | None = None,
        *,
        workspace: Workspace | None = None,
        folder: str | Path | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Analysis:
        """Analyse a video, resume an interrupted run, or reopen a finished result.

        The result is stored in `workspace`, or in `folder`, where it replaces an analysis of the
        same video with other settings once it is complete. `on_progress(done, total)` gets seconds
        of video, and may raise `Cancelled`.
        """
        request = AnalysisRequest(
            video.path if isinstance(video, Video) else Path(video),
            settings or Settings(),
            workspace or Workspace.default(),
            Path(folder) if folder else None,
            video_name=video.name if isinstance(video, Video) else None,
            video_digest=video.digest if isinstance(video, Video) else None,
        )
        return Analysis(run_analysis(request, on_progress, self).directory, request.workspace)
