import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

from emotion_core import MienError
from emotion_core.faces.alignment import compute_face_matrices, extract_face_crops
from emotion_core.faces.detections import Detections
from emotion_core.media.frame import Frame
from emotion_core.media.image import read_image

PORTRAIT = Image.fromarray(astronaut()[:300, :400])


def build_rotated_image():
    exif = Image.Exif()
    exif[0x0112] = 6
    return PORTRAIT.rotate(90, expand=True), {"exif": exif}


def build_deep_image(white):
    return Image.fromarray((np.asarray(PORTRAIT.convert("L")) / 255 * white).astype("u2")), {}


SAVED_AS = {
    "plain.jpg": lambda: (PORTRAIT, {}),
    "plain.webp": lambda: (PORTRAIT, {}),
    "plain.heic": lambda: (PORTRAIT, {"quality": 80}),
    "sideways.jpg": build_rotated_image,
    "sideways.png": build_rotated_image,
    "grey.png": lambda: (PORTRAIT.convert("L"), {}),
    "grey_alpha.png": lambda: (PORTRAIT.convert("LA"), {}),
    "alpha.png": lambda: (PORTRAIT.convert("RGBA"), {}),
    "palette.png": lambda: (PORTRAIT.quantize(), {}),
    "cmyk.jpg": lambda: (PORTRAIT.convert("CMYK"), {}),
    "16_bit.png": lambda: build_deep_image(65535),
    "12_bit.tiff": lambda: build_deep_image(4095),
    "jpeg_called.png": lambda: (PORTRAIT, {"format": "JPEG"}),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_kind_of_image_shows_the_same_smile(engine, tmp_path, name):
    image, options = SAVED_AS[name]()
    image.save(tmp_path / name, **options)
    grey = read_image(tmp_path / name).grey.astype(int)
    assert np.abs(grey - np.asarray(PORTRAIT.convert("L"))).mean() < 4
    (face,) = engine.analyse_image(tmp_path / name)
    assert face.box == pytest.approx([178, 62, 92, 114], abs=14)
    assert face.expression == "happy" and not face.unclear
    assert sum(face.scores.values()) == pytest.approx(1, abs=1e-3)


def test_transparent_pixels_are_ignored(engine, tmp_path):
    invisible = PORTRAIT.convert("RGBA")
    invisible.putalpha(0)
    invisible.save(tmp_path / "invisible.png")
    assert engine.analyse_image(tmp_path / "invisible.png") == []


@pytest.mark.filterwarnings("ignore:Image size")
def test_bad_images_get_a_message(engine, tmp_path):
    PORTRAIT.save(tmp_path / "whole.jpg")
    (tmp_path / "half.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:5000])
    (tmp_path / "text.jpg").write_text("hello")
    Image.new("1", (13000, 13000)).save(tmp_path / "huge.png")
    causes = {
        "half.jpg": "damaged",
        "text.jpg": "not an image",
        "huge.png": "limit",
        "no.jpg": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(MienError, match=f"^{name}: .*{cause}"):
            engine.analyse_image(tmp_path / name)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 3)])
def test_narrow_image_has_no_faces(engine, size):
    assert engine.analyse_image(np.zeros((*size, 3), np.uint8)) == []


@pytest.mark.parametrize("zoom", [0.3, 1, 4, 12])
def test_faces_are_found_from_small_to_filling_the_picture(engine, zoom):
    close = PORTRAIT.crop((130, 20, 320, 210))
    (face,) = engine.analyse_image(np.asarray(close.resize((round(190 * zoom),) * 2)))
    assert face.box[3] / zoom == pytest.approx(114, rel=0.2) and face.expression == "happy"


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("five_people.jpg", 5),
        ("two_people_exif6.jpg", 2),
        ("face_at_edge.jpg", 1),
        ("no_face.jpg", 0),
    ],
)
def test_real_photos(engine, data, name, count):
    assert len(engine.analyse_image(data / "photos" / name)) == count


def test_crops_have_fer2013s_geometry(engine, data):
    frame = read_image(data / "photos" / "five_people.jpg")
    faces = engine.detector.detect_faces([frame.bgr()])[0]
    positions = [
        np.linalg.solve(matrix[:, :2], (points - matrix[:, 2]).T).T / 48
        for matrix, points in zip(compute_face_matrices(faces, 48), faces.landmarks, strict=True)
    ]
    medians = [(0.30, 0.39), (0.68, 0.39), (0.49, 0.59), (0.34, 0.76), (0.65, 0.76)]
    assert np.abs(np.median(positions, 0) - medians).max() < 0.05


@pytest.mark.parametrize("degrees", [-25, 40])
def test_tilted_landmarks_give_a_level_crop(engine, degrees):
    level = np.asarray(PORTRAIT)[..., ::-1].copy()
    face = engine.detector.detect_faces([level])[0]
    turn = cv2.getRotationMatrix2D(tuple(face.centres[0].tolist()), degrees, 1)
    tilted = Detections(face.xywh, cv2.transform(face.landmarks, turn), face.confidence)
    expected = extract_face_crops(Frame(level), face, 48).astype(int)
    found = extract_face_crops(Frame(cv2.warpAffine(level, turn, (400, 300))), tilted, 48)
    assert np.abs(found - expected).mean() < 3
