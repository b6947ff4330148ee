"""Password authentication through Gradio's sign-in page, which gradio_client also supports."""

import asyncio
import hmac
from typing import Any

from emotion_core.config import get_config

_FAILURE_DELAY_S = 1.0
_PROMPT = "Sign in to Mien with any name and this server's password. It needs cookies."


def create_auth_options() -> dict[str, Any]:
    """Return the arguments of `Blocks.launch` that require `MIEN_PASSWORD`, if it is set."""
    if (password := get_config().password) is None:
        return {}
    expected, lock = password.get_secret_value().encode(errors="replace"), asyncio.Lock()

    async def check_password(_username: str, candidate: str) -> bool:
        async with lock:  # held through the delay, so that parallel guesses are no faster
            if hmac.compare_digest(candidate.encode(errors="replace"), expected):
                return True
            await asyncio.sleep(_FAILURE_DELAY_S)
            return False

    return {"auth": check_password, "auth_message": _PROMPT}
