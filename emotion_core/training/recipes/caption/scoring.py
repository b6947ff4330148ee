"""Corpus BLEU and CIDEr, computed by pycocoevalcap."""

from collections.abc import Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

from emotion_core.caption.network import CaptionNet
from emotion_core.caption.search import LENGTH_PENALTY, run_beam_search
from emotion_core.training.datasets.flickr8k import CaptionedImage
from emotion_core.training.recipes.caption.features import FeatureCache


def compute_caption_scores(
    captions: Sequence[Sequence[str]], images: Sequence[CaptionedImage]
) -> dict[str, float]:
    candidates = {i: [" ".join(words)] for i, words in enumerate(captions)}
    references = {
        i: [" ".join(words) for words in image.captions] for i, image in enumerate(images)
    }
    bleu, _ = Bleu(4).compute_score(references, candidates, verbose=0)
    cider, _ = Cider().compute_score(references, candidates)
    scores = {**{f"bleu_{n}": value for n, value in enumerate(bleu, start=1)}, "cider": cider}
    return {name: round(float(value), 4) for name, value in scores.items()}


def generate_captions(
    network: CaptionNet,
    features: FeatureCache,
    indices: Sequence[int],
    length_penalty: float = LENGTH_PENALTY,
) -> list[list[str]]:
    batches = (
        features.get_batch(indices[start : start + 32]) for start in range(0, len(indices), 32)
    )
    return [
        [network.config.words[word] for best in hypotheses[:1] for word in best.ids]
        for batch in batches
        for hypotheses in run_beam_search(
            network, batch.to(network.embedding), length_penalty=length_penalty
        )
    ]
