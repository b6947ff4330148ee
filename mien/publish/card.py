"""The model card (README.md) of a published model."""

from collections.abc import Sequence
from typing import NamedTuple

from emotion_core.inference.model_store import get_model_variable
from emotion_core.results.notice import LIMITATIONS_NOTICE
from mien.publish.scores import escape_markdown


class _CardTemplate(NamedTuple):
    metadata: str
    purpose: str
    shipped_training_data: str


_TEMPLATES = {
    "detector": _CardTemplate(
        "pipeline_tag: object-detection\ntags: [face-detection, mien]",
        "A convolutional network that finds faces, and five landmarks in each.",
        "YuNet (WIDER FACE), Flickr8k, LFW and the other data in the shipped model's card",
    ),
    "face": _CardTemplate(
        "tags: [action-units, head-pose, mien]",
        "A convolutional network that estimates action units, head pose and quality from a crop.",
        "MediaPipe Face Landmarker, FER2013, LFW and the other data in the shipped model's card",
    ),
    "identity": _CardTemplate(
        "pipeline_tag: image-feature-extraction\ntags: [face-embedding, mien]",
        "A convolutional network whose embeddings group a video's faces by person.",
        "MobileFaceNet (MS-Celeb-1M), LFW and Pointing'04",
    ),
    "expression": _CardTemplate(
        "pipeline_tag: image-classification\ntags: [facial-expression-recognition, mien]",
        "A convolutional network that scores how a face looks, from a 48×48 grey crop.",
        "FER2013, FER+ and ImageNet",
    ),
    "micro": _CardTemplate(
        "tags: [micro-expression, optical-flow, htnet, mien]",
        "An HTNet that classifies a brief facial movement, from a 28×28 map of optical flow.",
        "CASME II, SAMM and SMIC",
    ),
    "caption": _CardTemplate(
        "pipeline_tag: image-to-text\ntags: [image-captioning, mien]",
        "A transformer on frozen EfficientNet-B0 features that writes a photo's caption.",
        "Flickr8k",
    ),
}


def render_model_card(kind: str, labels: Sequence[str], score_sections: Sequence[str]) -> str:
    template = _TEMPLATES[kind]
    labels_title = "Labels beyond HTNet's six emotions" if kind == "micro" else "Labels"
    paragraphs = [
        f"---\n{template.metadata}\n---",
        f"# A Mien {kind} model",
        template.purpose,
        f"{labels_title}: {', '.join(map(escape_markdown, labels))}." if labels else "",
        "## Scores",
        "\n\n".join(score_sections) or "None were measured.",
        "## Limits and terms",
        LIMITATIONS_NOTICE,
        "Differences between groups of people are measured only where a table above shows them."
        " The training data is the publisher's, and is not in this repo. Weights that began as"
        f" Mien's shipped ones also come from {template.shipped_training_data}, and are for"
        " research use.",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def render_usage_section(kind: str, repo_id: str) -> str:
    return f"\n## Use it in Mien\n\n```sh\n{get_model_variable(kind)}={repo_id} mien serve\n```\n"
