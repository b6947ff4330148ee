import cv2
import numpy as np
import pytest

from emotion_core.faces.identity import extract_identity_crops
from emotion_core.media.frame import Frame
from mien import examples
from tests.support import studio
from tests.support.clips import write_clip


def read_main_people(analysis):
    """The person with the largest face in each frame that has one, by frame index."""
    faces = analysis.to_dataframe("frames").dropna(subset="height")
    return faces.sort_values("height").groupby("frame")["person"].last()


def count_people(analysis):
    return sum(not person.is_others for person in analysis.people)


@pytest.mark.parametrize(
    ("name", "transition", "min_accuracy"),
    [("actors", "fade", 0.95), ("readers", "tint", 0.95), ("readers", "dissolve", 0.85)],
)
def test_people_in_one_studio_are_separated(engine, data, tmp_path, name, transition, min_accuracy):
    clips = studio.list_studio_clips(data)[name][:8]
    images, people = studio.join_clips(clips, transition)
    analysis = engine.analyse_video(write_clip(tmp_path / "studio.mp4", images))
    numbers = {person: number for number, person in enumerate(dict.fromkeys(people), 1)}
    expected = np.array([f"Person {numbers[person]}" for person in people])
    actual = read_main_people(analysis)
    assert count_people(analysis) == len(numbers)
    assert len(actual) > 0.9 * len(images)
    assert (actual == expected[actual.index]).mean() >= min_accuracy


def test_a_profile_and_a_close_up_give_two_speakers(engine, data):
    analysis = engine.analyse_video(data / "videos" / "debate_cut.mp4")
    times = {r["person"]: r["screen_time"] for r in analysis.summary() if r["segment"] == "all"}
    assert count_people(analysis) == 2
    assert times["Person 1"] == 5 and times["Person 2"] > 3.5


def test_split_screens_wide_shots_and_a_video_wall_add_nobody(engine, data, tmp_path):
    clips = studio.list_studio_clips(data)["readers"][:2]
    images = []
    first, second = (studio.read_centre_crops(path, 40) for _, path in clips)
    for left, right, scale in ((first, second, 1), (second, first, 0.3), (first, first, 0.6)):
        for pair in zip(left, right, strict=True):
            matrix = np.eye(2, 3) * scale
            images.append(
                cv2.warpAffine(np.hstack(pair), matrix, (2 * studio.WIDTH, studio.HEIGHT))
            )
    analysis = engine.analyse_video(write_clip(tmp_path / "debate.mp4", images))
    faces = analysis.to_dataframe("frames").dropna(subset="height").sort_values(["frame", "x"])
    left, right = faces[faces["frame"] == 20]["person"]
    assert count_people(analysis) == 2
    assert faces[faces["frame"] == 60]["person"].tolist() == [right, left]
    assert faces[faces["frame"] == 100]["person"].tolist() == [left, left]


def test_a_degraded_face_keeps_its_embedding_at_a_lower_quality(engine):
    frame = Frame(examples.create_photo())
    crops = extract_identity_crops(frame, engine.detector.detect_faces([frame.bgr()])[0])
    small = [cv2.resize(crop, (32, 32), interpolation=cv2.INTER_AREA) for crop in crops]
    degraded = np.array([cv2.resize(crop // 4, (112, 112)) for crop in small])
    (clean, clean_quality), (embeddings, quality) = map(
        engine.identity.embed_crops, (crops, degraded)
    )
    similarities = clean @ embeddings.T
    assert similarities.diagonal().min() > 0.45 and np.fliplr(similarities).diagonal().max() < 0.3
    assert (quality < clean_quality).all()
    assert engine.identity.embed_crops(crops[:0])[0].shape == (0, 128)


def test_embeddings_stay_in_the_data_directory(engine, example_clip, tmp_path):
    analysis = engine.analyse_video(example_clip, folder=tmp_path / "out")
    analysis.export(tmp_path / "out")
    files = [
        path
        for path in (tmp_path / "out").rglob("*")
        if path.suffix in (".parquet", ".csv", ".json")
    ]
    assert {path.parent.name for path in files if b"embedding" in path.read_bytes()} == {"data"}


def test_a_change_of_expression_does_not_split_a_track(engine, example_clip):
    analysis = engine.analyse_video(example_clip)
    assert [len(person.tracks) for person in analysis.people] == [2, 2]  # two shots each
