"""The command line and the web app."""

import os

# Idle OpenMP threads busy-wait by default, which takes CPU time from decoding and other jobs.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# OpenBLAS threads busy-wait too, and Mien's NumPy matrices are too small to benefit from them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Arrow's default allocator keeps about 25 MB of freed memory.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
