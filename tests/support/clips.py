"""Synthetic video files. Each frame encodes its own index and its orientation."""

import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np

WIDTH, HEIGHT = 192, 128
_SAMPLE_RATE, _AUDIO_FRAME_SAMPLES = 48000, 1024


def draw_numbered_frame(number, width=WIDTH, height=HEIGHT):
    """Eight bars encode `number` in binary, and a red patch marks the top left."""
    picture = np.full((height, width, 3), 110, np.uint8)
    picture[: height // 4, : width // 4] = (0, 0, 255)
    for bit in range(8):
        columns = slice(bit * width // 8, (bit + 1) * width // 8)
        picture[height // 2 :, columns] = 255 * (number >> bit & 1)
    return picture


def read_frame_number(frame):
    width, height = frame.size_wh
    row = frame.grey[height * 3 // 4]
    return sum(int(row[(2 * bit + 1) * width // 16] > 128) << bit for bit in range(8))


def is_upright(frame):
    width, height = frame.size_wh
    blue, _, red = frame.bgr()[height // 8, width // 8].tolist()
    return red > 200 and blue < 60


def create_tone(first_sample, amplitude=0.5):
    wave = amplitude * np.sin((first_sample + np.arange(_AUDIO_FRAME_SAMPLES)) / 20)
    frame = av.AudioFrame.from_ndarray(np.stack([wave, wave]).astype("f4"), "fltp", "stereo")
    frame.sample_rate, frame.pts = _SAMPLE_RATE, first_sample
    return frame


def write_clip(path, pictures=None, *, times=None, codec="libx264", sound=None, **settings):
    """Encode BGR `pictures` at `times` (seconds), with a tone in the audio codec `sound`."""
    # As root, libsvtav1 gives its calling thread real-time priority, which subprocesses inherit.
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(_encode_clip, path, pictures, times, codec, sound, settings).result()


def _encode_clip(path, pictures, times, codec, sound, settings):
    rate = Fraction(settings.get("rate", 25))
    pictures = [draw_numbered_frame(n) for n in range(50)] if pictures is None else pictures
    times = [float(n / rate) for n in range(len(pictures))] if times is None else times
    with av.open(f"file:{path}", "w", container_options=settings.get("muxer", {})) as output:
        options = {"g": "10", **settings.get("options", {})}
        video = output.add_stream(codec, rate=rate, options=options)
        video.cctx.height, video.cctx.width = pictures[0].shape[:2]
        for target in (output, video):
            target.metadata.update(settings.get("tags", {}))
        video.cctx.pix_fmt = settings.get("pix_fmt", "yuv420p")
        video.cctx.time_base = 1 / rate if path.suffix == ".avi" else Fraction(1, 1000)
        if "pixel_aspect" in settings:
            video.cctx.sample_aspect_ratio = settings["pixel_aspect"]
        if "rotation" in settings:
            video.set_display_rotation(settings["rotation"], hflip=settings.get("mirrored", False))
        audio = sound and output.add_stream(sound, rate=_SAMPLE_RATE, layout="stereo")
        sample_index = round(settings.get("sound_start", times[0]) * _SAMPLE_RATE)
        for picture, time in zip(pictures, times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "bgr24")
            frame.pts, frame.time_base = round(time * 1000), Fraction(1, 1000)
            output.mux(video.encode(frame))
            while audio and sample_index < time * _SAMPLE_RATE:
                output.mux(audio.encode(create_tone(sample_index)))
                sample_index += _AUDIO_FRAME_SAMPLES
        output.mux(video.encode(None))
        if audio:
            output.mux(audio.encode(None))
    return path


def concatenate_clips(path, *parts):
    """Join MPEG-TS files, which can be concatenated byte for byte."""
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def add_clean_aperture(path, width, height):
    """Add a centred crop to an H.264 MP4 from `write_clip`, whose index is at its end."""
    content = bytearray(path.read_bytes())
    box = struct.pack(">I4s8I", 40, b"clap", width, 1, height, 1, 0, 1, 0, 1)
    position = content.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        position = content.index(name, position)
        (size,) = struct.unpack_from(">I", content, position - 4)
        struct.pack_into(">I", content, position - 4, size + len(box))
    end = position - 4 + size
    path.write_bytes(content[:end] + box + content[end:])
    return path


def measure_loudness(path):
    """Return the duration of a file's audio in seconds, and its mean absolute amplitude."""
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
    level = np.mean([np.abs(frame.to_ndarray()).mean() for frame in frames])
    return sum(frame.samples / frame.sample_rate for frame in frames), level
