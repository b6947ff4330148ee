"""An HTTP client that sends the page's own requests, for tests and the soak benchmark."""

import base64
import secrets
import time
from datetime import UTC, datetime
from hashlib import sha256

import httpx

from emotion_core.storage.workspace import Workspace

SPLIT_FORM = {"group_by": "time", "test": 20, "validation": 0, "seed": 0}
SPACE_ENVIRONMENT = {"SPACE_ID": "owner/mien"}


class RequestRefused(Exception):
    pass


class Visitor:
    def __init__(self, app, password=None):
        self.app, self.secret, self.invitation = app, secrets.token_hex(16), None
        # Expire connections before the server closes them; a browser would resend instead.
        limits = httpx.Limits(keepalive_expiry=1)
        self.http = httpx.Client(base_url=app.url, timeout=180, limits=limits, trust_env=False)
        if password:
            self.sign_in(password)
        components = self.http.get("/config").raise_for_status().json()["components"]
        self._component_ids = {c["props"].get("elem_id"): c["id"] for c in components}

    def sign_in(self, password):
        self.http.post("/login", data={"username": "x", "password": password}).raise_for_status()

    @property
    def workspace(self):
        key = sha256(self.secret.encode()).hexdigest()[:32]
        return Workspace(self.app.workspace).get_visitor_workspace(key)

    def post_action(self, panel, action, headers=None, /, **arguments):
        message = {"action": action, "with": arguments}
        message |= {"visitor": self.secret, "invitation": self.invitation}
        body = {"data": message, "component_id": self._component_ids[f"mien-{panel}"]}
        body |= {"fn_name": "call", "session_hash": self.secret[:11]}
        return self.http.post("/gradio_api/component_server", json=body, headers=headers)

    def call_action(self, panel, action, headers=None, /, **arguments):
        return parse_reply(self.post_action(panel, action, headers, **arguments))["value"]

    def upload_file(self, content, name="clip.mp4"):
        files, headers = {"files": (name, content)}, {"X-Mien-Visitor": self.secret}
        return parse_reply(self.http.post("/gradio_api/upload", files=files, headers=headers))[0]

    def poll_job(self, panel, job, until=lambda job: False):
        """Return the job's status once it has ended, or once `until(status)` holds."""
        while job["state"] in ("waiting", "running") and not until(job):
            job = self.call_action(panel, "get_job_status", key=job["key"])
        return job

    def run_job(self, panel, action, /, **arguments):
        return self.wait_for_result(panel, self.call_action(panel, action, **arguments))

    def wait_for_result(self, panel, job):
        job = self.poll_job(panel, job)
        if job["state"] == "failed":
            raise RequestRefused(job["error"])
        return job["result"]

    def add_video(self, content, name="clip.mp4"):
        path = self.upload_file(content, name)
        return self.call_action("video", "add_upload", path=path, name=name)["digest"]

    def analyse_video(self, content, name="clip.mp4"):
        return self.run_job("video", "start_analysis", digest=self.add_video(content, name))

    def list_candidates(self, source, annotator, order="time"):
        options = {"source": source, "task": "frame", "annotator": annotator, "order": order}
        return self.call_action(
            "label", "list_candidates", **options, excluded_ids=[], skip_duplicates=False
        )["candidates"]

    def load_images(self, candidates):
        ids = [candidate["id"] for candidate in candidates]
        while ids:
            loaded = self.call_action("label", "get_stills", ids=ids)
            ids = [item_id for item_id in ids if item_id not in loaded]

    def save_answer(self, candidate, annotator, label):
        timestamp = datetime.now(UTC).isoformat()
        answer = [candidate["id"], annotator, label, *candidate["span"], timestamp]
        if refusals := self.call_action(
            "label", "save_answers", answers=[[secrets.token_hex(8), answer]]
        ):
            raise RequestRefused(refusals[0][1])

    def label_faces(self, source, annotator, count, label="happy"):
        candidates = self.list_candidates(source, annotator)[:count]
        self.load_images(candidates)
        for candidate in candidates:
            self.save_answer(candidate, annotator, label)
        return candidates

    def score_frame(self, stream, jpeg, timestamp):
        frame = {"stream": stream, "jpeg": base64.b64encode(jpeg).decode(), "time": timestamp}
        return self.call_action("live", "score_frame", **frame)

    def export_labels(self):
        links = self.run_job("label", "start_export", split=SPLIT_FORM)["links"]
        return self.http.get(links[0][1]).raise_for_status().content


def parse_reply(response):
    reply = response.json()
    if "error" in reply:
        raise RequestRefused(reply["error"])
    response.raise_for_status()
    return reply


def wait_until(predicate, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"the condition was not met in {timeout_s} s"
        time.sleep(0.05)
    return result
