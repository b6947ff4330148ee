"""The shipped captioner: EfficientNet's features, the transformer and beam search."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from emotion_core.caption.backbone import Backbone, resize_to_input
from emotion_core.caption.captioner import Caption
from emotion_core.caption.config import KIND, START, CaptionConfig
from emotion_core.caption.description import format_sentence
from emotion_core.caption.network import CaptionNet
from emotion_core.caption.search import Hypothesis, run_beam_search
from emotion_core.errors import MienError
from emotion_core.inference.device import resolve_device
from emotion_core.inference.model_store import find_model, load_network
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import Pixels

_MAX_ALTERNATIVES = 4


class QuickCaptioner:
    def __init__(
        self,
        model: str | Path | None = None,
        on_progress: ProgressCallback | None = None,
        device: str | None = None,
    ) -> None:
        self.source = find_model(KIND, model)
        torch_device = resolve_device(device)
        self.network = load_network(self.source, KIND, CaptionConfig, CaptionNet).to(torch_device)
        self.backbone = Backbone(torch_device, on_progress)

    @torch.no_grad()
    def caption(self, images: Sequence[Pixels]) -> list[Caption]:
        features = self.backbone([resize_to_input(image) for image in images])
        results = run_beam_search(self.network, features)
        return [self._build_caption(*pair) for pair in zip(features, results, strict=True)]

    def _build_caption(self, features: Tensor, hypotheses: list[Hypothesis]) -> Caption:
        if not hypotheses:
            raise MienError(f"{self.source.name}: the vocabulary is too small to form a caption")
        words = [
            [self.network.config.words[word] for word in hypothesis.ids]
            for hypothesis in hypotheses
        ]
        best, *others = dict.fromkeys(map(format_sentence, words))
        # Teacher forcing reproduces the attention of the step that chose each word.
        decoder_input = torch.tensor([[START, *hypotheses[0].ids[:-1]]], device=features.device)
        _, cross_weights = self.network.decode_words(
            decoder_input, self.network.encode_images(features[None])
        )
        attention = torch.cat(cross_weights).mean((0, 1))[:, 1:]
        attention = attention[[word != "'s" for word in words[0]]]  # merged into the previous word
        peaks = attention.amax(1, keepdim=True)
        return Caption(
            best,
            others[:_MAX_ALTERNATIVES],
            (attention / peaks).cpu().double().round(decimals=2).tolist(),
        )
