"""Reading image files as upright 8-bit BGR frames."""

import re
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from emotion_core.errors import MienError
from emotion_core.media.frame import Frame

MAX_MEGAPIXELS = 150
_SUFFIX_PATTERN = re.compile(
    r"\.(jpe?g|jfif|png|webp|hei[cf]|avif|bmp|gif|tiff?|p[gp]m)", re.IGNORECASE
)
# Pillow supports more formats, but some of them run external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "BMP", "GIF", "TIFF", "PPM")

register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # see MAX_MEGAPIXELS


def read_image(path: Path) -> Frame:
    """Apply the EXIF orientation, and composite any transparency over white."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise Image.DecompressionBombError
            rgb = _convert_to_rgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError as error:
        raise MienError(f"{path.name}: over the limit of {MAX_MEGAPIXELS} megapixels") from error
    except UnidentifiedImageError as error:
        raise MienError(f"{path.name}: not an image (JPEG, PNG, WebP and HEIC work)") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged ({error})".strip()
        raise MienError(f"{path.name}: {cause}") from error
    bgr = np.frombuffer(rgb.tobytes("raw", "BGR"), np.uint8)
    return Frame(bgr.reshape(rgb.height, rgb.width, 3))


def find_images(directory: Path) -> list[Path]:
    """List the images under `directory`, excluding hidden files such as macOS's `._*`."""
    return sorted(
        path
        for path in directory.rglob("*")
        if _SUFFIX_PATTERN.fullmatch(path.suffix)
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these at 255. Cameras often fill only 10 or 12 bits.
        values = np.asarray(image, np.float32).clip(0)
        max_value = 2 ** np.ceil(np.log2(values.max() + 1)) - 1 or 1
        image = Image.fromarray(np.rint(values * (255 / max_value)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
