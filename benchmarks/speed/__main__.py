"""Time Mien and its peers, and print the results as Markdown tables."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

import mien  # noqa: F401  (sets the thread options that the command runs with)
from benchmarks.speed.context import BenchmarkContext

# Each section's module and function. Only the selected sections are imported.
SECTIONS = {
    "fer": ("peers", "compare_with_fer"),
    "htnet": ("htnet", "measure_htnet"),
    "videos": ("videos", "measure_interfaces"),
    "batches": ("videos", "measure_batches"),
    "long_videos": ("videos", "measure_long_videos"),
    "timeline": ("timeline", "measure_timeline"),
    "photos": ("photos", "measure_photos"),
    "labelling": ("labels", "measure_labelling"),
    "label_files": ("labels", "measure_label_files"),
    "retraining": ("training", "measure_retraining"),
    "personalisation": ("training", "measure_personalisation"),
    "webcam": ("camera", "measure_webcam"),
    "startup": ("startup", "measure_startup"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with videos/, photos/ and fer2013/")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--fer", default=".venv-peers/bin/python", help="a Python that has fer")
    parser.add_argument("--clips", type=Path, help="a directory that caches the composed clips")
    options = parser.parse_args()
    for name in options.only:
        module_name, function_name = SECTIONS[name]
        run_section = getattr(import_module(f"benchmarks.speed.{module_name}"), function_name)
        print(f"\n## {name}")
        with tempfile.TemporaryDirectory() as directory:
            clip_directory = (options.clips or Path(directory)).resolve()
            run_section(
                BenchmarkContext(
                    options.data.resolve(), Path(directory), clip_directory, options.fer
                )
            )


if __name__ == "__main__":
    main()
