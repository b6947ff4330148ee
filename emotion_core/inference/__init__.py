"""Model resolution, devices, inference backends and batching."""

import os

# ONNX Runtime writes a device id and queues a telemetry event on import, unless this is set.
# Only this package imports it (see the import-linter contracts), so this line always runs first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
