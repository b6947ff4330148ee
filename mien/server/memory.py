"""Returns freed heap memory to the system, which glibc does not do by default."""

import ctypes
import platform
import threading
import time

_M_ARENA_MAX = -8  # from malloc.h
_ARENA_COUNT = 2
_TRIM_INTERVAL_S = 5


def configure_allocator(is_shared: bool) -> None:
    """Call this before the server starts its threads."""
    if platform.libc_ver()[0] != "glibc":
        return
    glibc = ctypes.CDLL(None)
    if is_shared:
        # The default is eight arenas per core. Each stays at its peak size, because malloc_trim
        # releases the top of the main arena only.
        glibc.mallopt(_M_ARENA_MAX, _ARENA_COUNT)

    def run_trim_loop() -> None:
        while True:
            time.sleep(_TRIM_INTERVAL_S)
            glibc.malloc_trim(0)

    threading.Thread(target=run_trim_loop, daemon=True).start()
