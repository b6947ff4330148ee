import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from emotion_core.errors import MienError
from emotion_core.training.datasets import face_sources
from emotion_core.training.datasets.face_patches import PatchRecord, read_patches, write_patches
from emotion_core.training.datasets.face_teacher import IMAGE_SIZE, open_teacher


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


@pytest.mark.parametrize("count", [1, 2, 6, 15, 102])
def test_every_person_has_one_split_whatever_the_order(count):
    people = [f"s{number}" for number in range(count)]
    splits = face_sources.split_people(people * 2, 0.2, 0.3)
    assert sorted(splits) == sorted(people)
    assert splits[people[-1]] == "report"
    assert splits == face_sources.split_people(reversed(people), 0.2, 0.3)


def test_pointing04_file_names_give_turn_toward_the_right(tmp_path):
    create_files(tmp_path, ["Personne03/personne03120-30+45.jpg", "Front/other.jpg"])
    [recording] = face_sources.read_pointing04(tmp_path)
    assert (recording.person, recording.turn_pitch) == ("03", (-45, -30))


def test_an_invalid_angle_names_its_row(tmp_path):
    (tmp_path / "poses.csv").write_text("file,person,pan,tilt\na.jpg,01,left,0\n")
    with pytest.raises(MienError, match=r"row 2: pan and tilt"):
        face_sources.read_pointing04(tmp_path)


def test_london_is_read_as_downloaded(tmp_path):
    names = ["neutral_front/001_03.jpg", "smiling_front/001_08.jpg", "neutral_left/001_01.jpg"]
    create_files(tmp_path, names)
    info = "face_id,face_age,face_gender,face_eth\nX001,24,female,white\n"
    (tmp_path / "london_faces_info.csv").write_text(info)
    recordings = face_sources.read_london(tmp_path)
    assert [recording.label for recording in recordings] == ["neutral", "smiling"]
    assert recordings[0].groups == {"gender": "female", "ethnicity": "white"}


def test_clips_are_split_by_person(tmp_path):
    create_files(tmp_path, [f"acted/0{p}_sad_{take}.mp4" for p in range(6) for take in (1, 2)])
    create_files(tmp_path, ["grid/s2/a.mpg", "grid/s10/a.mpg", "grid/s10/._a.mpg"])
    acted = {(r.person, r.split) for r in face_sources.read_acted_speech(tmp_path / "acted")}
    assert [split for _, split in sorted(acted)] == [*["train"] * 3, "validation", *["report"] * 2]
    grid = [(r.person, r.split) for r in face_sources.read_grid(tmp_path / "grid")]
    assert grid == [("s10", "report"), ("s2", "train")]


@pytest.mark.parametrize("name", ["pointing04", "london", "acted_speech", "grid"])
def test_an_empty_directory_is_refused(tmp_path, name):
    with pytest.raises(MienError, match="found no"):
        getattr(face_sources, f"read_{name}")(tmp_path)


@pytest.mark.parametrize("count", [0, 3])
def test_patches_survive_a_round_trip(tmp_path, count):
    images = np.random.default_rng(0).integers(0, 256, (count, 96, 96), np.uint8)
    records = [PatchRecord(cv2.imencode(".png", i)[1].tobytes(), person="a") for i in images]
    write_patches(tmp_path / "patches.npz", records)
    table = read_patches(tmp_path / "patches.npz")
    np.testing.assert_array_equal(table["image"], images)
    assert table["person"].tolist() == ["a"] * count
    assert np.isnan(table["blendshapes"]).all()


def test_a_teacher_that_cannot_start_gives_a_one_line_error(tmp_path):
    create_files(tmp_path, ["empty.task"])
    with (
        pytest.raises(MienError, match=r"MediaPipe failed on empty\.task \(.+\)$"),
        open_teacher(Path(sys.executable), tmp_path / "empty.task") as teacher,
    ):
        teacher(np.zeros((IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8))
