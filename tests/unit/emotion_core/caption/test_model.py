"""The caption network, beam search, rewards and sentence formatting."""

import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from emotion_core.caption.config import END, MAX_WORDS, PAD, SPECIAL_WORDS, START, CaptionConfig
from emotion_core.caption.description import describe, extract_first_sentence, format_sentence
from emotion_core.caption.network import CaptionNet
from emotion_core.caption.search import run_beam_search
from emotion_core.expression.config import EXPRESSIONS
from emotion_core.training.datasets.flickr8k import CaptionedImage
from emotion_core.training.recipes.caption.reward import CaptionReward
from emotion_core.training.recipes.caption.sampling import (
    compute_log_probabilities,
    sample_captions,
)
from emotion_core.training.recipes.caption.scoring import compute_caption_scores

WORDS = (*SPECIAL_WORDS, "a", "the", "in", "and", *(f"w{n}" for n in range(30)))


def make_tiny_network(seed):
    torch.manual_seed(seed)
    config = CaptionConfig(width=16, heads=2, hidden=32, channels=8, cells=4, words=WORDS)
    return CaptionNet(config).double().eval(), torch.randn(3, 4, 8).double()


def get_word_ids(results):
    return [[item.ids for item in hypotheses] for hypotheses in results]


@pytest.mark.parametrize("seed", range(4))
def test_cached_uncached_and_unbatched_decoding_agree(seed):
    network, features = make_tiny_network(seed)
    cached, uncached = (run_beam_search(network, features, use_cache=use) for use in (True, False))
    assert all(cached)
    assert get_word_ids(cached) == get_word_ids(uncached)
    assert [item.score for item in cached[0]] == pytest.approx([item.score for item in uncached[0]])
    assert get_word_ids(cached) == get_word_ids(
        run_beam_search(network, item[None])[0] for item in features
    )


def test_score_is_log_probability():
    network, features = make_tiny_network(0)
    best = run_beam_search(network, features, length_penalty=0)[1][0]
    states, _ = network.decode_words(
        torch.tensor([[START, *best.ids]]), network.encode_images(features[1:2])
    )
    step_values = network.compute_logits(states[0]).log_softmax(-1)
    assert best.score == pytest.approx(
        step_values[range(len(step_values)), [*best.ids, END]].sum().item()
    )


def test_attention_mask_is_causal_and_per_caption():
    network, features = make_tiny_network(0)
    encoded = network.encode_images(features[:1])
    packed, _ = network.decode_words(torch.tensor([[START, 9, 8, START, 5, 6, 7]]), encoded)
    alone, _ = network.decode_words(torch.tensor([[START, 5, 6]]), encoded)
    torch.testing.assert_close(packed[:, 3:6], alone)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("end_bias", [-50, 50])
def test_constraints_hold_for_untrained_network(seed, end_bias):
    network, features = make_tiny_network(seed)
    network.word_bias.data[:10] = 5  # favours special words, function words and two content words
    network.word_bias.data[END] = end_bias
    for hypotheses in run_beam_search(network, features):
        assert hypotheses
        for words in ([WORDS[i] for i in item.ids] for item in hypotheses):
            assert 4 <= len(words) <= MAX_WORDS
            assert not set(words) & set(SPECIAL_WORDS)
            assert words[-1].startswith("w")
            assert max(Counter(zip(words, words[1:], words[2:], strict=False)).values()) == 1
            assert max(Counter(word for word in words if word.startswith("w")).values()) <= 2


@pytest.mark.parametrize("script", ["w0 and w0 w1", "w0 and a w0"])
def test_self_conjunction_is_blocked(script):
    network, features = make_tiny_network(0)
    expected = [WORDS.index(word) for word in script.split()]
    step_values = iter([*expected, *[END] * MAX_WORDS])
    biased_logits = 50 * torch.eye(len(WORDS)).double()
    network.compute_logits = lambda states: biased_logits[next(step_values)].expand(len(states), -1)
    best = run_beam_search(network, features[:1])[0][0].ids
    assert sum(a != b for a, b in zip(best, expected, strict=True)) == 1


def test_log_probabilities_match_sampling_frequencies():
    network, features = make_tiny_network(0)
    network.word_bias.data[[END, 8, 9, 10]] = torch.tensor([20.0, 6, 6, 6]).double()
    encoded = network.encode_images(features[:1])
    captions, candidates = sample_captions(network, encoded, 3000)
    probabilities = compute_log_probabilities(network, encoded, captions, candidates).exp()
    is_most_likely = (captions == captions[probabilities.argmax()]).all(1)
    assert probabilities.max() > 0.05
    assert is_most_likely.double().mean() == pytest.approx(probabilities.max().item(), abs=0.03)


def make_face(x, expression, y=0, side=100):
    return SimpleNamespace(box=[x, y, side, side], expression=expression, unclear=not expression)


def make_face_row(*expressions):
    return [make_face(200 * index, item) for index, item in enumerate(expressions)]


@pytest.mark.parametrize(
    ("faces", "expected"),
    [
        ([], ""),
        (make_face_row(None, None), ""),
        (make_face_row("surprise"), "The person looks surprised."),
        (make_face_row("smirk"), "The person looks “smirk”."),
        (make_face_row("fear", "fear"), "Both people look afraid."),
        (
            make_face_row("happy", "neutral"),
            "The person on the left looks happy; the other looks neutral.",
        ),
        (make_face_row(None, "angry"), "The person on the right looks angry."),
        ([make_face(0, None, y=300), make_face(10, "sad")], "The person at the top looks sad."),
        ([make_face(0, None), make_face(10, "sad")], "Of the two people, one looks sad."),
        (
            [make_face(0, "happy"), make_face(300, "angry", side=20)],
            "The person in the foreground looks happy.",
        ),
        (make_face_row("happy", "happy", "happy"), "All three people look happy."),
        (
            make_face_row(None, "disgust", "sad"),
            "The person in the middle looks disgusted and the one on the right looks sad.",
        ),
        (
            make_face_row("sad", "happy", None, "happy", "contempt"),
            "Of the five people, two look happy, one looks sad and one looks contemptuous.",
        ),
    ],
)
def test_describe(faces, expected):
    assert describe("A scene.", faces) == f"A scene. {expected}".strip()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([None, *EXPRESSIONS]), max_size=14))
def test_description_names_exactly_the_clear_expressions(expressions):
    text = describe("A scene.", make_face_row(*expressions)).replace("afraid", "fear")
    assert {name for name in EXPRESSIONS if name in text} == set(expressions) - {None}
    assert re.fullmatch(r"A scene\.( [A-Z][\w ,;]+\w\.)?", text)
    assert not re.search(r"\b(is|are)\b", text)


def test_sentence_formatting():
    words = "a orange cat on an man 's lap in a uniform"
    assert format_sentence(words.split()) == "An orange cat on a man's lap in a uniform."
    assert extract_first_sentence(" Mr. Li holds a U.S. flag. He") == "Mr. Li holds a U.S. flag."
    assert extract_first_sentence('A sign says "Stop." It') == 'A sign says "Stop."'
    assert extract_first_sentence(" a club and a DJ..") == "A club and a DJ."
    assert extract_first_sentence("Two men talk, one of whom is") == "Two men talk."


def test_cider_reward_matches_pycocoevalcap():
    rng = np.random.default_rng(0)

    def sample_caption():
        return rng.choice(list("abcdefghijkl"), rng.integers(2, 12)).tolist()

    images = [CaptionedImage(None, [sample_caption() for _ in range(3)]) for _ in range(20)]
    captions, reward = [sample_caption() for _ in images], CaptionReward(images)
    ciders = [reward([words], image)[0][0] for words, image in zip(captions, images, strict=True)]
    assert np.mean(ciders) == pytest.approx(
        compute_caption_scores(captions, images)["cider"], abs=1e-4
    )


def test_bleu_reward_is_smoothed_with_brevity_penalty():
    image = CaptionedImage(None, [list("abcdef"), list("stuvwxyz")])
    scores = CaptionReward([image])([list("abcdef"), list("abcd"), list("abqdea")], image)
    partial_bleu = (5 / 7 * 3 / 6 * 1 / 5 * 1 / 4) ** 0.25
    assert [bleu for _, bleu in scores] == pytest.approx([1, np.exp(1 - 6 / 4), partial_bleu])


@pytest.mark.parametrize("end_bias", [-50, 2])
def test_sampled_captions_satisfy_constraints(end_bias):
    network, features = make_tiny_network(0)
    network.word_bias.data[END] = end_bias
    captions, candidates = sample_captions(network, network.encode_images(features), 4)
    assert len(captions) == 12 and len(captions.unique(dim=0)) > 3
    assert ((candidates == captions[:, 1:, None]).sum(-1)[captions[:, 1:] != PAD] == 1).all()
    for row in captions.tolist():
        start, *ids, end = (word for word in row if word != PAD)
        assert (start, end) == (START, END)
        assert 4 <= len(ids) <= MAX_WORDS and min(ids) >= len(SPECIAL_WORDS)
