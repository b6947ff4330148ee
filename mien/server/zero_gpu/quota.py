"""Identifies the ZeroGPU quota that a job is billed to.

The Space's proxy adds a short-lived token to each request. A job runs later, in another thread,
so it holds a `GpuQuota` whose token is refreshed by later requests from the same page.
"""

from dataclasses import dataclass, field
from functools import lru_cache

from gradio.context import LocalContext

_TOKEN_HEADERS = ("x-ip-token", "x-gradio-user")


@dataclass
class GpuQuota:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    fallback_reason: str | None = None  # why the last job ran on the CPU


def get_caller_quota() -> GpuQuota:
    """Return the current request's quota. notice/quota.js generates the secret page id."""
    request = LocalContext.request.get(None)
    headers = {} if request is None else dict(request.headers)
    page_id = headers.get("x-mien-page")
    quota = _get_page_quota(page_id[:64]) if page_id else GpuQuota()
    quota.headers = {name: headers[name] for name in _TOKEN_HEADERS if name in headers}
    return quota


@lru_cache(maxsize=1000)
def _get_page_quota(_page_id: str) -> GpuQuota:
    return GpuQuota()
