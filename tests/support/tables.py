"""Reading exported and stored tables for comparison."""

import csv

from emotion_core.storage.analysis_store import read_state


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_stored_tables(directory):
    """The bytes of each Parquet table of an analysis, by name."""
    files = read_state(directory).files
    return {name: (directory / "data" / file).read_bytes() for name, file in files.items()}


def read_top_level_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def get_screen_times(analysis, segment="all"):
    rows = analysis.summary()
    return {row["person"]: row["screen_time"] for row in rows if row["segment"] == segment}
