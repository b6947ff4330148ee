"""The caption vocabulary and its pretrained initial embeddings."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from safetensors import safe_open
from torch import Tensor

from emotion_core.caption.config import SPECIAL_WORDS
from emotion_core.inference.hub import download_file

EMBEDDING_REPO = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_VOCABULARY_SIZE = 10_000


def build_vocabulary(captions: Iterable[Sequence[str]], min_count: int) -> tuple[str, ...]:
    counts = Counter(word for caption in captions for word in caption).most_common(
        _MAX_VOCABULARY_SIZE
    )
    return (*SPECIAL_WORDS, *(word for word, count in counts if count >= min_count))


def load_pretrained_embeddings(words: Sequence[str], width: int) -> Tensor:
    """MiniLM's input embeddings, averaged over word pieces and reduced to `width` by PCA."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(download_file(EMBEDDING_REPO, "tokenizer.json")))
    tokenizer.no_padding()
    with safe_open(download_file(EMBEDDING_REPO, "model.safetensors"), "pt") as stored:
        table = stored.get_tensor("embeddings.word_embeddings.weight")
    encodings = tokenizer.encode_batch(list(words), add_special_tokens=False)
    vectors = torch.stack([table[word.ids].mean(0) for word in encodings])
    vectors -= vectors.mean(0)
    components = torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -width:]
    return torch.nn.functional.normalize(vectors @ components)
