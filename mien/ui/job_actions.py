"""The RPC actions with which any tab polls and cancels its jobs."""

from typing import Any

from emotion_core.errors import MienError
from mien.server.context import RequestContext
from mien.server.guests import GUEST_LANES, HOST_ONLY_MESSAGE

_POLL_TIMEOUT_S, _QUEUED_POLL_TIMEOUT_S = 0.25, 1.0


def get_job_status(context: RequestContext, key: str) -> dict[str, Any]:
    """Long-poll: return when the job ends, or with its progress after a timeout."""
    jobs = context.server.jobs
    job = jobs.get_job(context.workspace, key)
    if context.guest and job.lane not in GUEST_LANES:
        raise MienError(HOST_ONLY_MESSAGE)
    is_queued = job.state == "waiting" and jobs.get_status(job)["ahead"] > 1
    job.ended.wait(_QUEUED_POLL_TIMEOUT_S if is_queued else _POLL_TIMEOUT_S)
    return jobs.get_status(job)


def cancel_job(context: RequestContext, key: str) -> None:
    job = context.server.jobs.get_job(context.workspace, key)
    if context.guest not in (None, job.guest):
        raise MienError(HOST_ONLY_MESSAGE)
    job.cancel()


ACTIONS = [get_job_status, cancel_job]
