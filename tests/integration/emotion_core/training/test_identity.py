import itertools
import shutil

import numpy as np
import pytest
import torch

from emotion_core.errors import MienError
from emotion_core.faces.identity import IdentityEmbedder, load_identity_network
from emotion_core.inference.model_store import find_model
from emotion_core.training.datasets.lfw import read_lfw
from emotion_core.training.recipes.identity import augmentation
from emotion_core.training.recipes.identity.cache import AlignedFaces, get_cache_path
from emotion_core.training.recipes.identity.data import prepare_identity_data
from emotion_core.training.recipes.identity.evaluation import (
    CONDITIONS,
    IdentityEvaluator,
    choose_threshold,
)
from emotion_core.training.recipes.identity.recipe import (
    IdentityRecipe,
    load_teacher_network,
    train_identity,
)


@pytest.fixture(scope="module")
def small_data(data, tmp_path_factory):
    """Two images each of two people per LFW split, and two poses of each Pointing'04 person."""
    directory, lfw = tmp_path_factory.mktemp("identity"), read_lfw(data / "lfw")
    for name in ("lfw", "pose"):
        (directory / name).mkdir()
    for split in (lfw.train, lfw.validation, lfw.test):
        pairs = [(a, b) for a, b in itertools.pairwise(split) if a.person == b.person]
        images = [*pairs[0], *pairs[-1]]
        for image in images:
            shutil.copy(image.path, directory / "lfw")
    a, b, c, d = (image.path.name for image in images)
    (directory / "lfw" / "pairs.csv").write_text(f"a,b\n{a},{b}\n{c},{d}\n{a},{c}\n{b},{d}\n")
    header, *rows = (data / "pose" / "poses.csv").read_text().splitlines()
    rows = [row for row in rows if row.endswith((",0,0", ",60,0"))]
    (directory / "pose" / "poses.csv").write_text("\n".join([header, *rows]))
    for row in rows:
        shutil.copy(data / "pose" / row.split(",")[0], directory / "pose")
    return directory


def embed_with(embedder):
    return lambda crops: embedder.embed_crops(crops)[0]


def test_the_recipe_trains_a_model_that_loads(engine, small_data, tmp_path):
    teacher, cache = embed_with(engine.identity), tmp_path / "cache"
    prepare_identity_data(small_data / "lfw", small_data / "pose", cache, engine.detector, teacher)
    network = load_identity_network(find_model("identity"))
    recipe = IdentityRecipe(epochs=1, steps_per_epoch=2, batch_size=4)
    metrics = train_identity(cache, network, tmp_path / "model", recipe)
    assert metrics["profile_genuine_cosine"] > metrics["profile_impostor_cosine"]

    faces = AlignedFaces.load(get_cache_path(cache, "lfw", "train"))
    crops = faces.crops[:, 8:-8, 8:-8]
    embeddings = IdentityEmbedder(tmp_path / "model").embed_crops(crops)[0]
    cosines = (embeddings * teacher(crops)).sum(1)
    assert cosines.min() > 0.9 and cosines.max() < 0.99999


def test_evaluation_separates_a_model_from_a_constant(engine, small_data):
    models = {
        "shipped": embed_with(engine.identity),
        "constant": lambda crops: np.ones((len(crops), 1), np.float32),
    }
    scores = IdentityEvaluator(models, engine.detector).evaluate_lfw(read_lfw(small_data / "lfw"))
    assert tuple(scores["shipped"]) == CONDITIONS
    assert (scores["shipped"]["clean"]["accuracy"], scores["constant"]["clean"]["accuracy"]) == (
        1,
        0.5,
    )


def test_the_threshold_is_midway_between_separable_classes():
    threshold = choose_threshold(np.float32([0.0, 0.2, 0.6, 0.9]), np.arange(4) > 1)
    assert threshold == pytest.approx(0.4, abs=0.01)


def test_no_turn_and_no_jitter_only_crop_the_margin():
    images = torch.arange(128.0).expand(1, 3, 128, 128)
    output = augmentation.jitter_alignment(
        images, augmentation.build_turn_grids()[:1], torch.zeros(1)
    )
    torch.testing.assert_close(output, augmentation.crop_margin(images), atol=0.1, rtol=0)


def test_an_invalid_teacher_is_reported(tmp_path):
    (tmp_path / "teacher.onnx").write_bytes(b"not a graph")
    with pytest.raises(MienError, match=r"teacher\.onnx"):
        load_teacher_network(tmp_path / "teacher.onnx")
