"""Locations of the repository and the public data sets, and the shipped models."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("MIEN_DATA", ROOT.parent / "shared" / "data")).resolve()
SHIPPED_KINDS = sorted(path.parent.name for path in ROOT.glob("models/*/config.json"))
