"""Flickr8k reading, caption training and evaluation, and `mien image --caption`."""

import csv
import json
import sys

import numpy as np
import pytest
from PIL import Image
from skimage.data import chelsea

from emotion_core import MienError
from emotion_core.caption import backbone, detailed
from emotion_core.caption.captioner import load_captioner, shrink
from emotion_core.caption.config import CaptionConfig
from emotion_core.inference import hub
from emotion_core.inference.device import resolve_device
from emotion_core.media.image import read_image
from emotion_core.training.datasets.flickr8k import CaptionedImage, read_split, split_words
from emotion_core.training.recipes.caption import vocabulary
from emotion_core.training.recipes.caption.features import FeatureCache
from emotion_core.training.recipes.caption.scoring import compute_caption_scores
from mien import examples
from tests.support.caption_hub import download_hub_files


@pytest.fixture(scope="module")
def efficientnet():
    download_hub_files(backbone.REPO, "model.safetensors")


@pytest.fixture
def flickr(tmp_path):
    """Solid red and blue images, with captions that name the colour."""
    (tmp_path / "set" / "Images").mkdir(parents=True)
    lines = ["image,caption"]
    for number in range(16):
        colour = ("red", "blue")[number % 2]
        Image.new("RGB", (40, 30), colour).save(tmp_path / "set" / "Images" / f"{number}.jpg")
        lines += [f'{number}.jpg,"A wall, painted all {colour} ."'] * 5
    (tmp_path / "set" / "captions.txt").write_text("\n".join(lines))
    return tmp_path / "set"


def test_flickr8k_layouts_are_equivalent(flickr):
    splits = [read_split(flickr, name) for name in ("train", "dev", "test")]
    assert [len(split) for split in splits] == [12, 2, 2]
    assert len({image.image for split in splits for image in split}) == 16
    assert splits[0][0].captions[0][:4] == ["a", "wall", "painted", "all"]

    _, *rows = csv.reader((flickr / "captions.txt").read_text().splitlines())
    (flickr / "captions.txt").unlink()
    rows.append(["gone.jpg.1", "The original download names one image that it lacks ."])
    (flickr / "text").mkdir()
    tokens = "".join(f"{name}#{n % 5}\t{text}\r\n" for n, (name, text) in enumerate(rows))
    tokens += '0.jpg#5\t\r\n"0.jpg#6"\t""\r\n'  # empty captions, plain and quoted
    for encoding in ("utf-8-sig", "utf-16"):
        (flickr / "text" / "Flickr8k.token.txt").write_bytes(tokens.encode(encoding))
        assert read_split(flickr, "train") == splits[0]

    (flickr / "text" / "Flickr_8k.devImages.txt").write_text("3.jpg\n1.jpg\n")
    assert [image.image.name for image in read_split(flickr, "dev")] == ["1.jpg", "3.jpg"]
    with pytest.raises(MienError, match=r"but not Flickr_8k\.trainImages"):
        read_split(flickr, "train")
    (flickr / "Images" / "3.jpg").unlink()
    with pytest.raises(MienError, match=r"such as 3\.jpg"):
        read_split(flickr, "dev")


def test_scores_are_corpus_bleu():
    truth = [
        CaptionedImage(None, [list("abcde"), list("vwxyz")]),
        CaptionedImage(None, [list("fghij")]),
    ]
    scores = compute_caption_scores([list("abcde"), list("fghiq")], truth)
    assert scores["bleu_1"] == 0.9
    assert scores["bleu_4"] == pytest.approx((9 / 10 * 7 / 8 * 5 / 6 * 3 / 4) ** 0.25, abs=1e-4)


def test_backbone_matches_timm_features(efficientnet):
    import timm
    import torch
    from safetensors.torch import load_file

    network = timm.create_model(backbone.REPO.removeprefix("timm/")).eval()
    network.load_state_dict(load_file(hub.download_file(backbone.REPO, "model.safetensors")))
    resized = backbone.resize_to_input(examples.create_photo())
    mean, std = (torch.tensor(network.pretrained_cfg[name]) for name in ("mean", "std"))
    rgb = (torch.from_numpy(resized).flip(-1) / 255 - mean) / std
    expected = network.forward_features(rgb.movedim(-1, 0)[None]).flatten(2).mT
    actual = backbone.Backbone(torch.device("cpu"))([resized])
    assert actual.shape == (1, CaptionConfig.cells, CaptionConfig.channels)
    assert (actual[..., :1280] - expected).norm() < 1e-3 * expected.norm()


def test_cached_export_avoids_importing_timm(efficientnet, monkeypatch):
    resized = backbone.resize_to_input(examples.create_photo())
    first = backbone.Backbone(resolve_device("cpu"))([resized])
    monkeypatch.setitem(sys.modules, "timm", None)
    assert backbone.Backbone(resolve_device("cpu"))([resized]).equal(first)


def test_views_are_deterministic_and_need_an_rng(tmp_path, efficientnet):
    Image.fromarray(examples.create_photo()[..., ::-1]).save(tmp_path / "a.png")
    Image.new("RGB", (1, 1)).save(tmp_path / "b.png")
    images = [tmp_path / "a.png", tmp_path / "b.png"]
    first, second = (
        FeatureCache(images, tmp_path / name, view_count=3) for name in ("first", "again")
    )
    views = first.get_batch([0] * 20, np.random.default_rng(0))
    assert len({view.float().sum().item() for view in views}) == 3
    assert views.equal(second.get_batch([0] * 20, np.random.default_rng(0)))
    assert first.get_batch([1, 0]).equal(FeatureCache(images, tmp_path / "plain").get_batch([1, 0]))


def test_train_learns_from_images_and_preserves_modified_outputs(
    mien, flickr, tmp_path, efficientnet
):
    download_hub_files(vocabulary.EMBEDDING_REPO, "tokenizer.json", "model.safetensors")
    output_directory = tmp_path / "model"
    train_command = ("train", "caption", flickr, "--out", output_directory, "--epochs", 25)
    assert mien(*train_command, "--self-critical", 2)[0] == 0
    status, stdout, _ = mien(
        "evaluate", "caption", flickr, "--model", output_directory, "--out", output_directory
    )
    assert (status, json.loads(stdout)["bleu_4"]) == (0, 1.0)
    _, stdout, _ = mien(
        "image", *(flickr / "Images").glob("[01].jpg"), "--caption-model", output_directory
    )
    captions = {json.loads(line)["caption"] for line in stdout.splitlines()}
    assert captions == {"A wall painted all red.", "A wall painted all blue."}
    evaluate_command = ("evaluate", "caption", flickr, "--out", output_directory)
    for name, command in (("curves.csv", train_command), ("captions.csv", evaluate_command)):
        (output_directory / name).write_text("modified")
        assert f"{name}: changed since" in mien(*command)[2]

    (output_directory / "checkpoint.safetensors").unlink()
    assert "holds a model already" in mien("train", "caption", flickr, "--out", output_directory)[2]


def test_shipped_model_on_dev_images(data, efficientnet):
    images, captioner = read_split(data / "flickr8k", "dev")[:96], load_captioner()
    captions = captioner.caption([shrink(read_image(image.image)) for image in images])
    scores = compute_caption_scores([split_words(caption.text) for caption in captions], images)
    assert scores["cider"] > 0.5
    for caption in captions:
        assert np.shape(caption.attention) == (len(caption.text.split()), 49)
        assert caption.alternatives and caption.text not in caption.alternatives


def test_invalid_file_does_not_stop_the_batch(mien, tmp_path, efficientnet):
    Image.fromarray(examples.create_photo()[..., ::-1]).save(tmp_path / "a.png")
    (tmp_path / "b.png").write_text("nothing")
    Image.new("RGB", (1, 900)).save(tmp_path / "c.png")
    status, stdout, stderr = mien("image", tmp_path, "--caption")
    people, empty = map(json.loads, stdout.splitlines())
    assert status == 1 and "b.png: not an image" in stderr
    assert people["description"].startswith(people["caption"])
    assert "happy" in people["description"]
    assert empty["description"] == empty["caption"]


@pytest.mark.parametrize("flag", ["--caption", "--detailed"])
def test_without_the_hub_only_captions_fail(mien, flickr, tmp_path, monkeypatch, flag):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    status, _, stderr = mien("image", flickr / "Images" / "0.jpg", flag)
    assert status == 1 and "Hub is out of reach" in stderr
    assert mien("image", flickr / "Images" / "0.jpg")[0] == 0


def test_detailed_captioner_names_the_subject():
    download_hub_files(detailed.REPO, *detailed.METADATA_FILES, "model.safetensors")
    (caption,) = load_captioner("detailed").caption([chelsea()[..., ::-1]])
    assert "cat" in split_words(caption.text)
    assert caption.text[0].isupper() and caption.text.endswith(".")
    assert "Write a short caption" not in caption.text
