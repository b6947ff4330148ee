import threading

import pytest

from emotion_core.errors import MienError
from mien.server.jobs import MAX_JOBS_PER_LANE, MAX_JOBS_PER_WORKSPACE, Job, JobManager


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_a_lane_is_a_bounded_fifo_queue_with_a_per_workspace_limit(workspace, release):
    jobs = JobManager(is_shared=True)
    visitors = [workspace.get_visitor_workspace(f"{n:032}") for n in range(MAX_JOBS_PER_LANE)]

    def submit_job(visitor, key=""):
        return jobs.submit_job(visitor, Job(str(key), "lane", "", lambda _: release.wait()))

    submitted = [submit_job(visitors[0], key) for key in range(MAX_JOBS_PER_WORKSPACE)]
    assert submit_job(visitors[0], 0) is submitted[0]
    with pytest.raises(MienError, match="you have 4 such jobs"):
        submit_job(visitors[0], "more")
    submitted += map(submit_job, visitors[MAX_JOBS_PER_WORKSPACE:])
    with pytest.raises(MienError, match="20 jobs are waiting"):
        submit_job(visitors[1])
    assert [jobs.get_status(job)["ahead"] for job in submitted] == list(range(MAX_JOBS_PER_LANE))
    assert jobs.submit_job(visitors[1], Job("", "another lane", "", lambda _: 1)).ended.wait(60)

    jobs.delete_jobs(visitors[5])
    assert submitted[5].state == "cancelled" and jobs.get_status(submitted[6])["ahead"] == 5
    release.set()
    assert submitted[-1].ended.wait(60) and submitted[5].result is None


def test_cancel_all_stops_running_and_waiting_jobs(workspace, release):
    jobs, started = JobManager(), threading.Event()

    def report_until_released(on_progress):
        on_progress(1, 4)
        started.set()
        while not release.wait(0.01):
            on_progress(0, 0)

    submitted = [jobs.submit_job(workspace, Job(k, "", "", report_until_released)) for k in "ab"]
    assert started.wait(60)
    jobs.cancel_all()
    assert all(job.ended.wait(60) for job in submitted)
    assert [(job.state, job.progress) for job in submitted] == [
        ("cancelled", 0.25),
        ("cancelled", 0),
    ]


def test_an_unexpected_error_is_not_shown_to_the_visitor(workspace):
    job = JobManager().submit_job(workspace, Job("", "", "", lambda _: {}["secret"]))
    assert job.ended.wait(60) and job.state == "failed"
    assert "server's log" in job.error and "secret" not in job.error
