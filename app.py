"""The entry point for `python app.py` and for a Hugging Face Space."""

from mien.server import zero_gpu
from mien.ui.app import launch

if __name__ == "__main__":
    zero_gpu.start_executors()
    launch()
