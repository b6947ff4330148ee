"""Both captioners on the sample photos, and on the last images of Flickr8k's dev split."""

import sys
import time
from pathlib import Path

from emotion_core.caption.captioner import CaptionStyle, load_captioner, shrink
from emotion_core.inference.device import limit_torch_threads
from emotion_core.media.image import find_images, read_image
from emotion_core.training.datasets.flickr8k import read_split, split_words
from emotion_core.training.recipes.caption.scoring import compute_caption_scores

DEV_IMAGE_COUNT = 30
STYLES: tuple[CaptionStyle, ...] = ("quick", "detailed")


def measure_captioner(data: Path, style: CaptionStyle) -> None:
    captioner, dev = load_captioner(style), read_split(data / "flickr8k", "dev")[-DEV_IMAGE_COUNT:]
    limit_torch_threads()
    captions, start_time = [], time.process_time()
    for path in [*find_images(data / "photos"), *(image.image for image in dev)]:
        (caption,) = captioner.caption([shrink(read_image(path))])
        captions.append(split_words(caption.text))
        print(f"{style}, {path.name}: {caption.text}", flush=True)
    seconds = (time.process_time() - start_time) / len(captions)
    scores = compute_caption_scores(captions[-len(dev) :], dev)
    print(f"{style}: {scores}, {seconds:.2f} CPU-s an image")


if __name__ == "__main__":
    for name in STYLES:
        measure_captioner(Path(sys.argv[1]), name)
