"""Sentence-level caption rewards for self-critical training."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from emotion_core.training.datasets.flickr8k import CaptionedImage

NGram = tuple[str, ...]
_MAX_ORDER = 4
_LENGTH_SIGMA = 6


@dataclass(frozen=True)
class _NGramCounts:
    length: int
    counts: Counter[NGram]
    norms: list[float]  # of the TF-IDF vector of each order


class CaptionReward:
    """CIDEr-D and smoothed BLEU-4. pycocoevalcap would recount document frequencies per call."""

    def __init__(self, images: Sequence[CaptionedImage]) -> None:
        document_frequency = Counter(
            ngram for image in images for ngram in set().union(*map(_count_ngrams, image.captions))
        )
        self._max_squared_idf = math.log(len(images)) ** 2
        self._squared_idf = {
            ngram: math.log(len(images) / n) ** 2
            for ngram, n in document_frequency.items()
            if n > 1
        }

    def __call__(
        self, candidates: Sequence[Sequence[str]], image: CaptionedImage
    ) -> list[tuple[float, float]]:
        references = [self._vectorize_caption(words) for words in image.captions]
        return [
            self._score_candidate(self._vectorize_caption(words), references)
            for words in candidates
        ]

    def _vectorize_caption(self, words: Sequence[str]) -> _NGramCounts:
        counts, squares = _count_ngrams(words), [0.0] * _MAX_ORDER
        for ngram, count in counts.items():
            squares[len(ngram) - 1] += (
                count * count * self._squared_idf.get(ngram, self._max_squared_idf)
            )
        return _NGramCounts(len(words), counts, [math.sqrt(square) or 1.0 for square in squares])

    def _score_candidate(
        self, candidate: _NGramCounts, references: Sequence[_NGramCounts]
    ) -> tuple[float, float]:
        cider = 0.0
        matched: dict[NGram, int] = {}
        for reference in references:
            length_penalty = math.exp(
                -(((candidate.length - reference.length) / _LENGTH_SIGMA) ** 2) / 2
            )
            for ngram in candidate.counts.keys() & reference.counts.keys():
                shared = min(candidate.counts[ngram], reference.counts[ngram])
                order = len(ngram) - 1
                weight = (
                    self._squared_idf.get(ngram, self._max_squared_idf)
                    / candidate.norms[order]
                    / reference.norms[order]
                )
                cider += length_penalty * shared * reference.counts[ngram] * weight
                matched[ngram] = max(shared, matched.get(ngram, 0))
        lengths = [reference.length for reference in references]
        return 10 * cider / _MAX_ORDER / len(references), _compute_bleu(
            matched, candidate.length, lengths
        )


def _compute_bleu(
    matched: dict[NGram, int], length: int, reference_lengths: Sequence[int]
) -> float:
    """BLEU-4 with add-one smoothing, without which most captions would score zero."""
    matches = [1] * _MAX_ORDER
    for ngram, count in matched.items():
        matches[len(ngram) - 1] += count
    precision = math.prod(n / (1 + max(0, length - order)) for order, n in enumerate(matches))
    closest = min(reference_lengths, key=lambda reference: (abs(reference - length), reference))
    return math.pow(precision, 1 / _MAX_ORDER) * math.exp(min(0, 1 - closest / max(1, length)))


def _count_ngrams(words: Sequence[str]) -> Counter[NGram]:
    return Counter(
        tuple(words[i : i + n]) for n in range(1, _MAX_ORDER + 1) for i in range(len(words) - n + 1)
    )
