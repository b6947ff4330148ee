"""Downloads Hub files for caption tests. Tests run offline, so a subprocess does it."""

import os
import subprocess
import sys

import pytest
from huggingface_hub import try_to_load_from_cache

_DOWNLOAD_SCRIPT = "import sys, huggingface_hub as hub; hub.hf_hub_download(*sys.argv[1:])"


def download_hub_files(repo, *names):
    for name in names:
        if not isinstance(try_to_load_from_cache(repo, name), str):
            online = os.environ | {"HF_HUB_OFFLINE": "0"}
            if subprocess.run(
                [sys.executable, "-c", _DOWNLOAD_SCRIPT, repo, name], env=online
            ).returncode:
                pytest.skip(f"needs {repo} from the Hugging Face Hub")
