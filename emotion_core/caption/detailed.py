"""The detailed captioner: SmolVLM, a small vision-language model, downloaded on first use."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.utils.logging import disable_progress_bar

from emotion_core.caption.captioner import Caption
from emotion_core.caption.description import extract_first_sentence
from emotion_core.inference.device import enable_autocast, resolve_device
from emotion_core.inference.hub import download_file
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import Pixels

REPO = "HuggingFaceTB/SmolVLM-256M-Instruct"
METADATA_FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "chat_template.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_PROMPT = "Write a short caption for this photo."
_RESPONSE_PREFIX = " A photo of"  # otherwise responses often start with "In the first image"
_TILE_SIZE = 512  # a single tile: run time is proportional to the tile count, up to 17 by default
_MAX_TOKENS = 60


class DetailedCaptioner:
    def __init__(
        self, on_progress: ProgressCallback | None = None, device: str | None = None
    ) -> None:
        for name in METADATA_FILES:
            download_file(REPO, name)
        directory = download_file(REPO, "model.safetensors", on_progress).parent
        disable_progress_bar()
        self.device = resolve_device(device)
        self._processor: Any = AutoProcessor.from_pretrained(
            directory, do_image_splitting=False, size={"longest_edge": _TILE_SIZE}
        )
        network: Any = AutoModelForImageTextToText.from_pretrained(
            directory, dtype=torch.float32, use_safetensors=True
        )
        self._network = network.to(self.device).eval()
        content = [{"type": "image"}, {"type": "text", "text": _PROMPT}]
        self._prompt = self._processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )

    def caption(self, images: Sequence[Pixels]) -> list[Caption]:
        return [Caption(extract_first_sentence(self._generate_text(image))) for image in images]

    @torch.no_grad()
    def _generate_text(self, bgr: Pixels) -> str:
        image = Image.fromarray(bgr[..., ::-1])
        inputs = self._processor(
            text=self._prompt + _RESPONSE_PREFIX, images=[image], return_tensors="pt"
        )
        with enable_autocast(self.device):
            token_ids = self._network.generate(
                **inputs.to(self.device),
                do_sample=False,
                max_new_tokens=_MAX_TOKENS,
                stop_strings=[". ", ".\n"],
                tokenizer=self._processor.tokenizer,
            )
        return self._processor.decode(
            token_ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )
