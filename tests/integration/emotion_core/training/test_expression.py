import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from emotion_core import MienError
from emotion_core.expression.classifier import ExpressionClassifier, load_expression_network
from emotion_core.inference import device
from emotion_core.training.datasets.face_set import NO_MAJORITY, FaceSet
from emotion_core.training.datasets.fer2013 import aggregate_votes, read_face_dataset
from emotion_core.training.metrics import compute_calibration_error
from tests.support.faces import draw_stripes

VOTES_HEADER = (
    "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF"
)


def write_fer_csv(path, rows, separator=","):
    lines = [("emotion", "pixels", "Usage")]
    lines += [(code, " ".join([str(grey)] * 48 * 48), usage) for code, grey, usage in rows]
    path.write_text("\n".join(separator.join(map(str, line)) for line in lines))
    return path


@pytest.mark.parametrize(
    ("votes", "truth", "trained_on"),
    [
        ([6, 4, 0, 0, 0, 0, 0, 0, 0, 0], 0, True),
        ([5, 5, 0, 0, 0, 0, 0, 0, 0, 0], NO_MAJORITY, True),
        ([1, 4, 3, 1, 1, 0, 0, 0, 0, 0], 1, True),  # single votes do not count
        ([4, 0, 0, 0, 0, 0, 0, 0, 6, 0], NO_MAJORITY, False),
        ([0, 0, 0, 0, 0, 0, 0, 0, 0, 10], NO_MAJORITY, False),
    ],
)
def test_aggregate_votes_follows_fer_plus_protocol(votes, truth, trained_on):
    targets, actual = aggregate_votes(np.array([votes]))
    assert (actual[0], targets.sum()) == (truth, pytest.approx(int(trained_on)))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_fer2013_codes_and_vote_columns_are_mapped(tmp_path, separator):
    table = write_fer_csv(
        tmp_path / "fer2013.csv", [(0, 1, "Training"), (6, 2, "PublicTest")], separator
    )
    faces = read_face_dataset(table).faces
    assert [faces.labels[i] for i in faces.truth] == ["angry", "neutral"]

    (tmp_path / "fer2013new.csv").write_text(
        f"{VOTES_HEADER}\nTraining,a,0,0,0,0,9,1,0,0,0,0\nPublicTest,b,0,0,0,0,0,0,0,10,0,0\n"
        "PrivateTest,c,10,0,0,0,0,0,0,0,0,0\n"
    )
    test = read_face_dataset(tmp_path).get_split("test")
    assert (test.labels[test.truth[0]], test.crops[0, 0, 0]) == ("contempt", 2)


@pytest.fixture
def voted_dataset(tmp_path):
    """Four training rows. FER2013 calls them angry, angry, happy and sad."""
    write_fer_csv(
        tmp_path / "fer2013.csv", [(c, n, "Training") for n, c in enumerate((0, 0, 3, 4))]
    )
    votes = ("7,3,0,0", "4,2,0,4", "0,6,4,0", "0,3,5,2")  # neutral, happy, surprise, sad
    rows = "".join(f"Training,a,{row},0,0,0,0,0,0\n" for row in votes)
    (tmp_path / "fer2013new.csv").write_text(f"{VOTES_HEADER}\n{rows}")
    return tmp_path


@pytest.mark.parametrize(
    ("file", "options", "labels"),
    [
        ("", (), "FER+ votes"),
        ("", ("--labels", "original"), "original labels"),
        ("", ("--preset", "fer2013"), "original labels"),
        ("", ("--preset", "fer2013", "--labels", "votes"), "FER+ votes"),
        ("fer2013.csv", (), "original labels"),
        ("fer2013.csv", ("--labels", "votes"), "FER+ votes"),
        ("fer2013.csv", ("--labels", "original", "--votes", "x.csv"), "give one of the two"),
    ],
)
def test_train_reports_label_source(mien, voted_dataset, file, options, labels):
    assert (
        labels
        in mien(
            "train", "expression", voted_dataset / file, "--out", voted_dataset / "m", *options
        )[2]
    )


def test_select_classes_keeps_majority_images(voted_dataset):
    faces = read_face_dataset(voted_dataset).select_classes(["Sadness", "happy"]).faces
    assert (faces.labels, faces.crops[:, 0, 0].tolist()) == (("happy", "sad"), [1, 2])
    assert faces.targets == pytest.approx(np.array([[1 / 3, 2 / 3], [1, 0]]))
    assert faces.truth.tolist() == [NO_MAJORITY, 0]
    for classes, cause in ((["happy", "glad"], "no class 'glad'"), (["sad", "Sad"], "two")):
        with pytest.raises(MienError, match=cause):
            read_face_dataset(voted_dataset).select_classes(classes)


def test_invalid_data_error_names_its_location(tmp_path):
    with pytest.raises(MienError, match="row 3: emotion must be 0 to 6"):
        read_face_dataset(
            write_fer_csv(tmp_path / "a.csv", [(0, 1, "Training"), (7, 1, "Training")])
        )
    with pytest.raises(MienError, match="row 2: pixels"):
        read_face_dataset(write_fer_csv(tmp_path / "a.csv", [(0, 256, "Training")]))
    table = write_fer_csv(tmp_path / "a.csv", [(0, 1, "Training"), (1, 1, "Training")])
    (tmp_path / "votes.csv").write_text(f"{VOTES_HEADER}\nTraining,a,10,0,0,0,0,0,0,0,0,0\n")
    with pytest.raises(MienError, match="do not line up"):
        read_face_dataset(table, tmp_path / "votes.csv")
    with pytest.raises(MienError, match="no test split"):
        read_face_dataset(table).get_split("test")
    with pytest.raises(MienError, match="name the votes with --votes"):
        read_face_dataset(table, labels="votes")
    (tmp_path / "sad").mkdir()
    (tmp_path / "sad" / "1.png").write_text("not an image")
    with pytest.raises(MienError, match=r"sad: 1\.png: not an image"):
        read_face_dataset(tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_duplicate_images_stay_in_one_split(seed):
    rng = np.random.default_rng(seed)
    crops = rng.integers(60, size=200, dtype="u1")[:, None, None] * np.ones((48, 48), "u1")
    truth = rng.integers(2, size=200)
    train, held_out = FaceSet(
        ("a", "b"), crops, np.eye(2, dtype="f4")[truth], truth
    ).split_stratified(0.2, seed)
    assert len(train) + len(held_out) == 200 and len(held_out) and len(train)
    assert not set(train.hashes) & set(held_out.hashes)


def test_calibration_error():
    scores = np.array([[0.8, 0.2]] * 10)
    assert compute_calibration_error(scores, np.array([0] * 8 + [1] * 2)) == pytest.approx(0)
    assert compute_calibration_error(scores, np.array([0] * 5 + [1] * 5)) == pytest.approx(0.3)


def test_shipped_model_matches_model_card(mien, data):
    scores = json.loads(mien("evaluate", "expression", data / "fer2013")[1])
    assert scores["images"] == 3199
    assert scores["accuracy"] == pytest.approx(0.883, abs=0.004)
    assert scores["mean_recall"] >= 0.70 and scores["calibration_error"] < 0.02


@pytest.mark.parametrize("runtime", ["", "torch"])
def test_classifier_matches_pytorch_network(monkeypatch, runtime):
    monkeypatch.setenv("MIEN_RUNTIME", runtime)
    classifier = ExpressionClassifier()
    crops = np.stack([draw_stripes(n % 2, np.random.default_rng(n)) for n in range(40)])
    with torch.no_grad():
        expected = load_expression_network(classifier.source)(torch.from_numpy(crops)).softmax(1)
    assert classifier.predict_scores(crops) == pytest.approx(expected.numpy(), abs=0.04)


@pytest.mark.parametrize("name", ["abacus", "cuda:77", "cpu:x"])
def test_unknown_device_raises(monkeypatch, name):
    monkeypatch.setenv("MIEN_DEVICE", name)
    with pytest.raises(MienError, match="no such device"):
        ExpressionClassifier()


def test_thread_limit_does_not_leak_to_later_threads():
    def count_in_new_thread(initializer=None):
        with ThreadPoolExecutor(1, initializer=initializer) as pool:
            return pool.submit(torch.get_num_threads).result()

    default_count = count_in_new_thread()
    assert count_in_new_thread(device.limit_torch_threads) == 1
    assert count_in_new_thread() == default_count
