"""Export and import of a personal model as a zipped model directory."""

import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from emotion_core.errors import MienError
from emotion_core.expression.classifier import KIND, ExpressionClassifier, load_expression_network
from emotion_core.expression.config import ExpressionConfig
from emotion_core.expression.network import ExpressionNet
from emotion_core.expression.palette import UNCLEAR, UNMEASURED
from emotion_core.inference.model_store import ModelSource, load_network, save_network
from emotion_core.storage.files import write_atomically
from emotion_core.storage.personal_store import PersonalStore

MAX_ARCHIVE_MB, MAX_LABEL_COUNT = 100, 64
_MAX_FILE_BYTES = {"config.json": 2**16, "model.safetensors": MAX_ARCHIVE_MB * 2**20}


def create_archive(model: Path, archive: Path) -> None:
    """Archive the config and the weights only, never a captured crop."""
    with (
        write_atomically(archive) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as zip_file,
    ):
        for name in _MAX_FILE_BYTES:
            zip_file.write(model / name, name)


def install_archive(
    archive: Path, name: str, general: ExpressionClassifier, store: PersonalStore
) -> None:
    """Install an uploaded model as the personal one. An invalid `archive` changes nothing."""
    expected = replace(load_expression_network(general.source).config, personal_labels=())

    def build_network(config: ExpressionConfig) -> ExpressionNet:
        # Validate before building: a config could request a network of any size.
        if replace(config, labels=expected.labels, personal_labels=()) != expected:
            raise MienError("it was fitted on another kind of network than the one in use here")
        labels = config.labels
        valid_labels = {label for label in labels if isinstance(label, str)} - {
            UNCLEAR,
            UNMEASURED,
            "",
        }
        if (
            not isinstance(labels, tuple)
            or not 2 <= len(labels) == len(valid_labels) <= MAX_LABEL_COUNT
        ):
            raise MienError(
                f"it must have 2 to {MAX_LABEL_COUNT} labels, all different, got {labels!r:.80}"
            )
        personal_labels = tuple(label for label in labels if label in config.personal_labels)
        return ExpressionNet(replace(expected, labels=labels, personal_labels=personal_labels))

    with tempfile.TemporaryDirectory() as temporary_path:
        try:
            _extract_model_files(archive, Path(temporary_path))
            network = load_network(
                ModelSource(name, Path(temporary_path)), KIND, ExpressionConfig, build_network
            )
        except MienError as error:
            cause = str(error).removeprefix(temporary_path).lstrip(":/\\ ")
            raise MienError(f"{name}: {cause}") from error
        if not all(values.isfinite().all() for values in network.state_dict().values()):
            raise MienError(f"{name}: the weights are damaged")
        with store.replace_model(None) as directory:
            save_network(directory, KIND, network.config, network)


def _extract_model_files(archive: Path, directory: Path) -> None:
    """Extract the config and the weights from any directory of the archive."""
    if archive.stat().st_size > MAX_ARCHIVE_MB * 2**20:
        raise MienError(f"larger than the limit of {MAX_ARCHIVE_MB} MB")
    try:
        with zipfile.ZipFile(archive) as zip_file:
            for name, limit in _MAX_FILE_BYTES.items():
                matches = [
                    info
                    for info in zip_file.infolist()
                    if PureWindowsPath(info.filename).name == name
                ]
                if len(matches) != 1:
                    raise MienError(f"the archive must hold exactly one {name}, got {len(matches)}")
                if matches[0].file_size > limit:
                    raise MienError(f"{name} is larger than the limit of {limit // 1024} kB")
                if matches[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise MienError(
                        f"{name} must be stored or compressed with Deflate; zip it again"
                    )
                with zip_file.open(matches[0]) as member:
                    (directory / name).write_bytes(member.read(limit))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise MienError("not a zip file, or a damaged or encrypted one") from error
