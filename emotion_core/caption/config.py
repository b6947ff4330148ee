"""Caption model configuration, stored as config.json beside the weights."""

from dataclasses import dataclass

KIND = "caption"
PAD, START, END, UNKNOWN = range(4)
SPECIAL_WORDS = ("<pad>", "<start>", "<end>", "<unknown>")
MAX_WORDS = 24


@dataclass(frozen=True)
class CaptionConfig:
    width: int = 256
    heads: int = 8
    hidden: int = 512  # feed-forward width
    encoder_layers: int = 1
    decoder_layers: int = 2
    dropout: float = 0.1
    feature_dropout: float = 0.35  # drops whole channels
    channels: int = 2432  # backbone feature channels
    cells: int = 49
    words: tuple[str, ...] = SPECIAL_WORDS
