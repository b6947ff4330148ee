import shutil

import cv2
import numpy as np
import pytest
from openpyxl import Workbook
from PIL import Image

from emotion_core.errors import MienError
from emotion_core.faces.detector import FaceDetector
from emotion_core.micro.classifier import MicroClassifier
from emotion_core.micro.labels import ACTION_UNITS, UNKNOWN
from emotion_core.training.datasets.flow_maps import read_flow_set

TABLE = """file,subject,category,emotion,action_units
a.png,006,negative,disgust,4+L10
b.png,6,Positive,,
c.png,sub01,,Anger,R7
"""


def save_map(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = np.random.default_rng(seed).integers(256, size=(28, 28, 3), dtype=np.uint8)
    Image.fromarray(image).save(path)
    return image


@pytest.fixture
def table_dataset(tmp_path):
    for seed, name in enumerate("abc"):
        save_map(tmp_path / "flow" / f"{name}.png", seed)
        save_map(tmp_path / "flow_wide" / f"{name}.png", seed + 10)
    (tmp_path / "labels.csv").write_text(TABLE)
    return tmp_path


def test_table_with_two_crops(table_dataset):
    samples = read_flow_set(table_dataset)
    assert samples.subjects.tolist() == ["6", "6", "sub01"]
    assert samples.category.tolist() == [0, 1, 0]
    assert samples.emotion.tolist() == [1, UNKNOWN, UNKNOWN]
    assert np.array(ACTION_UNITS)[samples.units[0] == 1].tolist() == [4, 10]
    assert (samples.units[1] == UNKNOWN).all()
    assert (samples.views["wide"][1] == save_map(table_dataset / "again.png", 11)).all()


@pytest.mark.parametrize(
    ("part", "crop", "views"),
    [
        ("labels.csv", None, ["tight", "wide"]),
        ("flow", None, ["tight"]),
        ("flow_wide", None, ["wide"]),
        ("flow", "wide", ["wide"]),
    ],
)
def test_data_path_and_crop_select_views(table_dataset, part, crop, views):
    assert list(read_flow_set(table_dataset / part, crop=crop).views) == views


def test_others_label_is_skipped_with_a_note(table_dataset):
    (table_dataset / "labels.csv").write_text(TABLE.replace("Anger", "others"))
    samples = read_flow_set(table_dataset)
    assert (len(samples), samples.notes) == (2, ["labels.csv: skipped 1 labelled 'others'"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Positive", "cheerful", "row 3: the label 'cheerful'"),
        ("negative", "positive", "row 2: the emotion 'disgust' contradicts"),
        ("sub01", "", "row 4: needs both"),
        ("c.png", "a.png", "row 4: a.png is listed twice"),
        ("c.png", "d.png", r"d\.png: cannot be read"),
        ("category,emotion", "x,y", "needs a 'category' or an 'emotion'"),
        (TABLE.partition("\n")[2], "", "found no sample"),
    ],
)
def test_invalid_table_raises(table_dataset, old, new, message):
    (table_dataset / "labels.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(MienError, match=message):
        read_flow_set(table_dataset)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "damaged"),
        (lambda path: Image.new("L", (28, 28)).save(path), "grey"),
        (lambda path: shutil.copy(path.with_name("a.png"), path), "both sides"),
    ],
)
def test_invalid_map_error_names_the_file(table_dataset, corrupt, message):
    corrupt(table_dataset / "flow" / "c.png")
    with pytest.raises(MienError, match=rf"c\.png.*{message}"):
        read_flow_set(table_dataset)


def write_subject_directories(root, labels=("0", "1", "2"), prefix=""):
    subjects = ["sub1", "sub10", "s03"]
    for fold in subjects:
        for seed, (subject, label) in enumerate(zip(subjects, labels, strict=True)):
            split = "test" if subject == fold else "train"
            save_map(root / fold / f"{prefix}{split}" / label / f"{subject}_a.png", seed)


@pytest.mark.parametrize("prefix", ["", "u_"])
@pytest.mark.parametrize(
    ("labels", "emotions"),
    [(("0", "1", "2"), [UNKNOWN] * 3), (("Fear", "happiness", "surprise"), [3, 4, 0])],
)
def test_subject_directories(tmp_path, labels, emotions, prefix):
    write_subject_directories(tmp_path, labels, prefix)
    samples = read_flow_set(tmp_path)
    order = [samples.subjects.tolist().index(name) for name in ("s03", "sub1", "sub10")]
    assert len(samples) == 3
    assert samples.category[order].tolist() == [2, 0, 1]
    assert samples.emotion[order].tolist() == emotions


@pytest.mark.parametrize(
    ("extra", "seed", "message"),
    [
        ("sub1/train/0/sub1_b.png", 9, "sub1 is in both train and test"),
        ("sub1/test/0/sub10_b.png", 9, "must start with sub1"),
        ("sub1/train/0/s03_renamed.png", 0, "both sides"),
        ("sub1/train/0/s03_a.png", 2, "in another fold"),
        ("sub1/test/5/sub1_b.png", 9, "the label '5'"),
    ],
)
def test_leaking_or_inconsistent_subject_directories_raise(tmp_path, extra, seed, message):
    write_subject_directories(tmp_path)
    save_map(tmp_path / extra, seed)
    with pytest.raises(MienError, match=message):
        read_flow_set(tmp_path)


def test_composite_has_published_counts(data):
    samples = read_flow_set(data / "micro")
    assert np.bincount(samples.category).tolist() == [250, 109, 83]
    assert (len(set(samples.subjects)), len(samples.filter_emotion_labelled())) == (68, 209)


@pytest.mark.parametrize("prefix", ["", "reg_"])
def test_raw_casme(tmp_path, data, prefix):
    onset = cv2.imread(str(data / "photos" / "portrait_smile.jpg"))
    faces = FaceDetector().detect_faces([onset])[0]
    (left, top, width, height), eyes = faces.xywh[0].astype(int), faces.landmarks[0, :2]
    span = eyes[1, 0] - eyes[0, 0]
    y, x = np.indices(onset.shape[:2], np.float32)
    brows = np.exp(-(((y - eyes[:, 1].mean()) / span + 0.35) ** 2) / 0.04)
    brows *= np.abs(x - eyes[:, 0].mean()) < span
    apex = cv2.remap(onset, x, (y + 0.04 * span * brows).astype(np.float32), cv2.INTER_LINEAR)
    region = np.s_[top : top + height, left : left + width] if prefix else np.s_[:]
    for clip, frames in {
        "sub01/EP02_01f": {46: onset, 59: apex},
        "sub01/EP03": {10: apex, 20: onset},
        "sub02/blank": {1: onset * 0, 2: onset * 0 + 9},
        "sub02/frozen": {1: onset, 2: onset},
    }.items():
        (tmp_path / "frames" / clip).mkdir(parents=True)
        for number, frame in frames.items():
            cv2.imwrite(str(tmp_path / "frames" / clip / f"{prefix}img{number}.jpg"), frame[region])
    workbook = Workbook()
    header = "Subject,Filename,,OnsetFrame,ApexFrame,OffsetFrame,,Action Units,Estimated Emotion"
    workbook.active.append(header.split(","))
    workbook.active.append(["01", "EP02_01f", None, 46, 59, 86, None, "1+2", "surprise"])
    workbook.active.append([1, "EP03", None, 10, "/", 30, None, 4, "disgust"])
    workbook.active.append([2, "blank", None, 1, 2, 3, None, 12, "happiness"])
    workbook.active.append([2, "absent", None, 1, 2, 3, None, 38, "others"])
    workbook.active.append([1, "EP02_01f", None, 46, 46, 86, None, 4, "disgust"])
    workbook.active.append([1, "EP03", None, 10, "/", 11, None, 4, "disgust"])
    workbook.active.append([2, "frozen", None, 1, 2, 3, None, 4, "disgust"])
    workbook.save(tmp_path / "coding.xlsx")

    samples = read_flow_set(tmp_path)
    assert samples.names.tolist() == ["sub01/EP02_01f", "sub01/EP03"]
    assert MicroClassifier().classify(samples.views["wide"]).category == ["surprise", "negative"]
    expected_notes = [
        "row 3: ApexFrame is not coded; using the middle frame 20",
        "row 4: skipped sub02/blank: no face",
        "row 6: skipped sub01/EP02_01f, because its apex (frame 46) is not after its onset",
        "row 7: ApexFrame is not coded",
        "row 7: skipped sub01/EP03, because its apex (frame 10)",
        "row 8: skipped sub02/frozen, because onset and apex are the same image",
        "1 labelled 'others'",
    ]
    for note, expected in zip(samples.notes, expected_notes, strict=True):
        assert expected in note

    (tmp_path / "frames" / "sub01" / "EP02_01f" / f"{prefix}img59.jpg").unlink()
    with pytest.raises(MienError, match=r"row 2: found no sub01/EP02_01f/img59\.jpg"):
        read_flow_set(tmp_path)
