"""Top-k sampling of captions, and the log probabilities of the samples."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

from emotion_core.caption.config import END, MAX_WORDS, PAD, START
from emotion_core.caption.network import CaptionNet, EncodedImages
from emotion_core.caption.search import DecodingConstraints
from emotion_core.inference.device import enable_autocast

_TOP_K = 5
_MASKED_LOGIT = -1e4


@torch.no_grad()
def sample_captions(
    network: CaptionNet, encoded: EncodedImages, count: int
) -> tuple[Tensor, Tensor]:
    """Sample `count` consecutive rows per image.

    Returns the words (rows, 1 + length), from START to END and then PAD, and each step's
    candidates (rows, length, k), with PAD for those that the constraints forbid.
    """
    device, row_count = encoded.global_embedding.device, len(encoded.global_embedding) * count
    cache, constraints = network.create_cache(), DecodingConstraints(network.config.words, device)
    words, step_candidates = torch.full((row_count, 1), START, device=device), []
    while words.shape[1] < MAX_WORDS + 2 and (is_active := (words != END).all(1)).any():
        states = network.decode_words(words[:, -1:], encoded, cache)[0][is_active, -1]
        is_forbidden = constraints.compute_forbidden_mask(words[is_active])
        logits = network.compute_logits(states).float().masked_fill_(is_forbidden, _MASKED_LOGIT)
        top_logits, top_words = logits.topk(_TOP_K)
        candidates = words.new_full((row_count, _TOP_K), PAD)
        candidates[is_active] = top_words.masked_fill(top_logits == _MASKED_LOGIT, PAD)
        choices = torch.zeros_like(words[:, :1])
        choices[is_active] = top_logits.softmax(1).multinomial(1)
        words = torch.cat([words, candidates.gather(1, choices)], dim=1)
        step_candidates.append(candidates)
    return words, torch.stack(step_candidates, dim=1)


def compute_log_probabilities(
    network: CaptionNet, encoded: EncodedImages, words: Tensor, candidates: Tensor
) -> Tensor:
    """The log probability of each row of `words`, normalised over each step's `candidates`."""
    with enable_autocast(words.device):
        states, _ = network.decode_words(words[:, :-1], encoded)
    is_scored = words[:, 1:] != PAD
    candidates, targets = candidates[is_scored], words[:, 1:][is_scored]
    logits = (embedding(candidates, network.embedding) * states[is_scored][:, None]).sum(-1)
    logits = (logits + network.word_bias[candidates]).masked_fill(candidates == PAD, _MASKED_LOGIT)
    per_word = logits.log_softmax(1)[candidates == targets[:, None]]
    return logits.new_zeros(is_scored.shape).masked_scatter(is_scored, per_word).sum(1)
