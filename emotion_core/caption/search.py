"""Batched beam search, with constraints against repetition and incomplete endings."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from emotion_core.caption.config import END, MAX_WORDS, PAD, START, UNKNOWN
from emotion_core.caption.network import CaptionNet

BEAM_COUNT = 3  # wider beams give shorter, more generic captions
LENGTH_PENALTY = 1.0  # 0 ranks by total log probability (favours short captions), 1 by its mean
_MIN_WORDS = 4
_NON_FINAL_WORDS = (
    "a an the and or but of with in at to from into onto for while as is are has have his its"
    " their who that next another two three wearing holding"
)
# May repeat freely. Any other word may occur twice, but not consecutively.
_FUNCTION_WORDS = "a an the and of with in on is are"


@dataclass(frozen=True)
class Hypothesis:
    ids: list[int]  # without START and END
    score: float


class DecodingConstraints:
    def __init__(self, words: tuple[str, ...], device: torch.device) -> None:
        self.is_non_final, self.is_function_word, self.is_and, self.is_a = (
            torch.tensor([word in word_set for word in words], device=device)
            for word_set in (
                set(_NON_FINAL_WORDS.split()),
                set(_FUNCTION_WORDS.split()),
                {"and"},
                {"a"},
            )
        )

    def find_self_conjunction(self, prefixes: Tensor) -> Tensor:
        """Per row, the word that would give "brown and brown" or "hat and a hat", else PAD."""
        third, second, last = pad(prefixes, (2, 0), value=PAD)[:, -3:].split(1, dim=1)
        after_article = third.where(self.is_and[second] & self.is_a[last], PAD)
        return second.where(self.is_and[last], after_article)

    def compute_forbidden_mask(self, prefixes: Tensor) -> Tensor:
        """(rows, vocabulary) mask of the words that may not follow `prefixes` (START first)."""
        last, length = prefixes[:, -1:], prefixes.shape[1] - 1
        counts = prefixes.new_zeros(len(prefixes), len(self.is_function_word))
        forbidden = (
            counts.scatter_add_(1, prefixes, torch.ones_like(prefixes)) > 1
        ) & ~self.is_function_word
        forbidden.scatter_(1, last, True)
        # Block repeated trigrams, and repeated bigrams unless both are function words ("in a").
        follows_last = prefixes[:, :-1] == last
        is_exempt = self.is_function_word[last] & self.is_function_word[prefixes[:, 1:]]
        is_exempt[:, 1:] &= prefixes[:, :-2] != prefixes[:, -2:-1]
        forbidden.scatter_(1, prefixes[:, 1:].where(follows_last & ~is_exempt, PAD), True)
        if length == MAX_WORDS - 1:
            forbidden |= self.is_non_final
        elif length == MAX_WORDS:
            forbidden[:] = True
        forbidden[:, [PAD, START, UNKNOWN]] = True
        forbidden[:, END] = self.is_non_final[last[:, 0]] | (length < _MIN_WORDS)
        return forbidden


@torch.no_grad()
def run_beam_search(
    network: CaptionNet,
    features: Tensor,
    beam_count: int = BEAM_COUNT,
    length_penalty: float = LENGTH_PENALTY,
    use_cache: bool = True,
) -> list[list[Hypothesis]]:
    """Return up to `beam_count` complete captions per image, best first."""
    image_count, device = len(features), features.device
    encoded = network.encode_images(features)
    constraints = DecodingConstraints(network.config.words, device)
    cache = network.create_cache() if use_cache else None
    prefixes = torch.full((image_count * beam_count, 1), START, device=device)
    scores = torch.full((image_count, beam_count), -torch.inf, device=device)
    scores[:, 0] = 0
    first_rows = torch.arange(image_count, device=device)[:, None] * beam_count
    finished: list[list[Hypothesis]] = [[] for _ in range(image_count)]

    for length in range(1, MAX_WORDS + 2):
        states, _ = network.decode_words(
            prefixes[:, -1:] if use_cache else prefixes, encoded, cache
        )
        log_probabilities = network.compute_logits(states[:, -1]).log_softmax(
            -1, dtype=features.dtype
        )
        log_probabilities = log_probabilities.masked_fill_(
            constraints.compute_forbidden_mask(prefixes), -torch.inf
        )
        log_probabilities.scatter_(1, constraints.find_self_conjunction(prefixes), -torch.inf)
        scores, chosen = (
            (scores.view(-1, 1) + log_probabilities).view(image_count, -1).topk(beam_count)
        )
        rows = (first_rows + chosen // log_probabilities.shape[1]).flatten()
        words = chosen % log_probabilities.shape[1]
        prefixes = torch.cat([prefixes[rows], words.view(-1, 1)], dim=1)
        if cache:
            cache.reorder_rows(rows)
        for image, beam in ((words == END) & scores.isfinite()).nonzero().tolist():
            ids = prefixes[image * beam_count + beam, 1:-1].tolist()
            score = scores[image, beam].item() / length**length_penalty
            finished[image].append(Hypothesis(ids, score))
        done = torch.tensor(
            [len(hypotheses) >= beam_count for hypotheses in finished], device=device
        )
        scores = scores.masked_fill((words == END) | done[:, None], -torch.inf)
        if not scores.isfinite().any():
            break
    return [
        sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[:beam_count]
        for hypotheses in finished
    ]
