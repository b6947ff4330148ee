"""MediaPipe's Face Landmarker as a filter: RGB images on stdin, float32 records on stdout.

It runs as a script in an environment of its own, because `mediapipe` installs a second OpenCV.
Arguments: the path of face_landmarker.task, and the side of the square images in pixels.
"""

import sys

import numpy as np

RECORD_LENGTH = 52 + 3 * 3 + 478 * 3  # blendshapes, rotation, landmarks; NaN if there is no face


def main() -> None:
    import mediapipe
    from mediapipe.tasks.python import BaseOptions, vision

    side = int(sys.argv[2])
    options = vision.FaceLandmarkerOptions(
        BaseOptions(sys.argv[1]),
        output_face_blendshapes=True,
        output_facial_transformation_matrixes=True,
    )
    with vision.FaceLandmarker.create_from_options(options) as landmarker:
        while pixels := sys.stdin.buffer.read(side * side * 3):
            rgb = np.frombuffer(pixels, np.uint8).reshape(side, side, 3)
            result = landmarker.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb))
            record = np.full(RECORD_LENGTH, np.nan, np.float32)
            if result.face_landmarks:
                record[:] = [
                    *(category.score for category in result.face_blendshapes[0]),
                    *result.facial_transformation_matrixes[0][:3, :3].flat,
                    *(v for point in result.face_landmarks[0] for v in (point.x, point.y, point.z)),
                ]
            sys.stdout.buffer.write(record.tobytes())
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
