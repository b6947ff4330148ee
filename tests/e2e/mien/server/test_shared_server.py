"""Several visitors on one server, through the page's own requests."""

import io
import shutil
import wave
import zipfile

import httpx
import numpy as np
import pytest

from emotion_core.media.frame import encode_jpeg
from mien import examples
from mien.server.guests import GUEST_ACTIONS
from mien.ui import label_tab, video_tab
from tests.support.clips import draw_numbered_frame, write_clip
from tests.support.labelled import read_stored_labels
from tests.support.serving import AppProcess
from tests.support.visitors import SPACE_ENVIRONMENT, RequestRefused, Visitor, wait_until

PASSWORD, MARKUP = "open sesame", "<img src=x onerror=throw(1)>'; --"


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    directory = tmp_path_factory.mktemp("space")
    (directory / "bucket").mkdir()
    settings = {"MIEN_BACKUP": str(directory / "bucket"), "MIEN_QUOTA_GB": "0.2"}
    with AppProcess(directory, **SPACE_ENVIRONMENT, **settings, MIEN_PASSWORD=PASSWORD) as running:
        running.bucket, running.uploads = directory / "bucket", directory / "uploads"
        yield running


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(
        tmp_path_factory.mktemp("clip") / "a.mp4", [examples.create_photo()] * 25
    ).read_bytes()


@pytest.fixture
def other_visitor(space):
    return Visitor(space, PASSWORD)


@pytest.fixture
def ana(space, clip):
    visitor = Visitor(space, PASSWORD)
    visitor.source = visitor.analyse_video(clip)
    visitor.labelled = visitor.label_faces(visitor.source, "Ana", 3)
    return visitor


def get_playback_url(visitor, source):
    return visitor.run_job("video", "prepare_playback", id=source)


def test_nothing_but_the_sign_in_page_is_open(space, ana):
    with httpx.Client(base_url=space.url, trust_env=False) as outsider:
        wrong = outsider.post("/login", data={"username": "x", "password": "guess"})
        assert wrong.status_code == 400 and outsider.get("/").status_code == 200
        for path in (
            get_playback_url(ana, ana.source),
            "/config",
            "/gradio_api/mien/static/api.js",
        ):
            assert (ana.http.get(path).status_code, outsider.get(path).status_code) == (200, 401)
        for route in (
            "upload",
            "component_server",
            "mien/capacity",
            "mien/copy",
            "mien/restore",
            "queue/join",
        ):
            assert outsider.post(f"/gradio_api/{route}").status_code == 401


def test_a_visitor_cannot_access_another_workspace(ana, other_visitor):
    digest = ana.call_action("video", "get_library")["analyses"][0]["digest"]
    assert not other_visitor.call_action("video", "get_library")["analyses"]
    job = ana.call_action("video", "prepare_download", id=ana.source, file="frames.csv")
    for panel, action, arguments in [
        ("video", "get_overview", {"id": ana.source}),
        ("video", "get_overview", {"id": f"../../{ana.workspace.root.name}/analyses/{ana.source}"}),
        ("video", "describe_video", {"digest": digest}),
        ("video", "get_job_status", {"key": job["key"]}),
        ("video", "add_path", {"path": str(ana.workspace.get_analysis_directory(ana.source))}),
        ("label", "get_stills", {"ids": [ana.labelled[0]["id"]]}),
        ("workspace", "check_invitation", {"invitation": ana.workspace.root.name + "0" * 32}),
    ]:
        with pytest.raises(RequestRefused):
            other_visitor.call_action(panel, action, **arguments)
    other_visitor.call_action("label", "delete_labels", source=digest)
    assert len(read_stored_labels(ana.workspace)) == 3


def test_an_upload_is_private_and_never_served(space, ana, other_visitor, clip):
    path, same = ana.upload_file(clip), other_visitor.upload_file(clip)
    assert path != same and path != ana.upload_file(clip)
    stored_upload = next(ana.workspace.root.glob("videos/*/upload"))
    for other in (path, str(stored_upload), "\0"):
        with pytest.raises(RequestRefused, match="did not arrive"):
            other_visitor.call_action("video", "add_upload", path=other, name="a")
    assert ana.call_action("video", "add_upload", path=path, name="a")

    own_page = f"{space.url}robots.txt"
    routes = [f"file={same}", f"file={same}-absent", f"file/{same}", f"file={own_page}"]
    routes += [f"proxy={own_page}", "deep_link", "upload_progress", "vibe-code", "dev/reload"]
    responses = [other_visitor.http.get(f"/gradio_api/{route}") for route in routes]
    responses.append(other_visitor.http.post("/gradio_api/process_recording"))
    assert {(response.status_code, response.text) for response in responses} == {
        (404, responses[0].text)
    }


def test_a_guest_can_label_and_destroy_nothing(space, ana, other_visitor, clip):
    own_source = other_visitor.analyse_video(clip + b"\0\0\0\x08free")
    other_visitor.invitation = ana.call_action("workspace", "create_invitation")
    assert [a["id"] for a in other_visitor.call_action("video", "get_library")["analyses"]] == [
        ana.source
    ]
    other_visitor.label_faces(ana.source, "Ben", 2, "sad")
    with zipfile.ZipFile(io.BytesIO(other_visitor.export_labels())) as export:
        assert export.read("labels.csv").count(b"\n") == 1 + 5

    for panel, tab in (("video", video_tab), ("label", label_tab)):
        names = {action.__name__ for action in tab.ACTIONS}
        assert GUEST_ACTIONS[panel] < names
        for action in names - GUEST_ACTIONS[panel]:
            with pytest.raises(RequestRefused, match="only the person who invited you"):
                other_visitor.call_action(panel, action)
    third = Visitor(space, PASSWORD)
    third.invitation = other_visitor.invitation
    for guest, name in ((other_visitor, " ana"), (third, "BEN")):
        with pytest.raises(RequestRefused, match="somebody else labels as"):
            guest.save_answer(ana.labelled[0], name, "")
    third.call_action("workspace", "revoke_invitation")
    third.call_action("workspace", "delete_everything")
    assert len(read_stored_labels(ana.workspace)) == 5

    link, secret = (
        get_playback_url(other_visitor, ana.source),
        other_visitor.invitation[32:].encode(),
    )
    assert not any(secret in p.read_bytes() for p in ana.workspace.root.rglob("*") if p.is_file())
    host_link = get_playback_url(ana, ana.source)
    assert other_visitor.http.get(link).status_code == 200
    ana.call_action("workspace", "revoke_invitation")
    assert [ana.http.get(url).status_code for url in (link, host_link)] == [404, 200]
    with pytest.raises(RequestRefused, match="no longer valid"):
        other_visitor.call_action("label", "list_sources")
    other_visitor.invitation = None
    assert [a["id"] for a in other_visitor.call_action("video", "get_library")["analyses"]] == [
        own_source
    ]


def test_a_long_job_blocks_only_its_lane_and_deletion_cancels_it(
    space, ana, other_visitor, clip, tmp_path
):
    source = other_visitor.analyse_video(clip)
    key, link = ana.workspace.root.name, get_playback_url(ana, ana.source)
    wait_until(lambda: list(space.bucket.glob(f"*/{key}/*.gz")))
    ana.upload_file(b"never used")
    quick = {"preset": "ultrafast", "g": "250"}
    piece = write_clip(
        tmp_path / "a.ts", [examples.create_photo()] * 250, options=quick
    ).read_bytes()
    running = ana.call_action("video", "start_analysis", digest=ana.add_video(piece * 60))
    waiting = other_visitor.call_action(
        "video", "start_analysis", digest=other_visitor.add_video(clip), start="0.5"
    )
    assert (waiting["state"], waiting["ahead"]) == ("waiting", 1)
    other_visitor.label_faces(source, "Ben", 2)
    stream = other_visitor.call_action("live", "open_stream")["stream"]
    assert other_visitor.score_frame(stream, encode_jpeg(examples.create_photo()), 0).keys() & {
        "faces",
        "dropped",
    }
    assert ana.call_action("video", "get_job_status", key=running["key"])["state"] == "running"

    ana.call_action("workspace", "delete_everything")
    assert (
        other_visitor.wait_for_result("video", waiting)
        and len(read_stored_labels(other_visitor.workspace)) == 2
    )
    assert not list(space.workspace.parent.rglob(key)) and ana.http.get(link).status_code == 404


def create_wav():
    with wave.open(file := io.BytesIO(), "wb") as written:
        written.setparams((1, 2, 8000, 0, "NONE", ""))
        written.writeframes(bytes(16000))
    return file.getvalue()


def test_each_invalid_file_is_refused_with_its_cause(space, ana, clip, tmp_path):
    photo, exported = encode_jpeg(examples.create_photo()), ana.export_labels()
    hours = write_clip(
        tmp_path / "a.mkv", [draw_numbered_frame(0)] * 3, times=[0, 2 * 3600, 4 * 3600]
    )
    wide = write_clip(tmp_path / "b.mp4", [np.zeros((2400, 4096, 3), np.uint8)])
    stored_upload = next(ana.workspace.root.glob("videos/*/upload"))
    actions = {
        "video": lambda path, name: ana.call_action("video", "add_upload", path=path, name=name),
        "photo": lambda path, _: ana.call_action("photo", "analyse_upload", path=path),
        "faces": lambda path, name: ana.call_action("label", "upload_photo", path=path, name=name),
        "labels": lambda path, _: ana.call_action("label", "import_file", path=path),
        "segments": lambda path, _: ana.call_action(
            "video", "import_segments", id=ana.source, path=path
        ),
        "model": lambda path, name: ana.call_action(
            "live", "upload_personal", path=path, name=name
        ),
    }
    for kind, name, content, message in [
        ("video", f"{MARKUP}.mp4", b"", f"{MARKUP}.mp4: the file is empty"),
        ("video", "cut.mp4", clip[: len(clip) // 2], "cut off"),
        ("video", "notes.mp4", b"some text", "not a video"),
        ("video", "speech.mp4", create_wav(), "only sound"),
        (
            "video",
            "a.ffconcat",
            f"ffconcat version 1.0\nfile '{stored_upload}'\n".encode(),
            "not a video",
        ),
        ("video", "a.m3u8", f"#EXTM3U\n#EXTINF:1,\n{space.url}a.ts\n".encode(), "not a video"),
        ("video", "long.mkv", hours.read_bytes(), "limit of 3 hours"),
        ("video", "wide.mp4", wide.read_bytes(), "limit of 4K"),
        ("video", "big.mp4", bytes(26 * 10**6), "limit of 25 MB"),
        ("photo", "a.jpg", b"", "not an image"),
        ("photo", "a.jpg", photo[: len(photo) // 2], "damaged"),
        ("photo", "a.pgm", b"P5 20000 20000 255\n", "150 megapixels"),
        ("faces", "../../a.jpg", clip, "not an image"),
        ("labels", "a.zip", b"", "not a zip"),
        ("labels", "a.zip", exported[: len(exported) // 2], "not a zip"),
        ("labels", "a.csv", b"", "no header row"),
        ("labels", "a.xlsx", photo, "cannot be read as a table"),
        ("labels", "a.csv", b"1\n" * 200_000, "limit of 100,000 rows"),
        ("segments", "a.xlsx", exported, "cannot be read as a table"),
        ("segments", "a.csv", b"1\n" * 200_000, "rows"),
        ("model", "a.zip", photo, "not a zip"),
    ]:
        with pytest.raises(RequestRefused) as refusal:
            actions[kind](ana.upload_file(content, name), name)
        assert message in str(refusal.value), (kind, name)
    assert not [p for p in space.uploads.glob(f"*/{ana.workspace.root.name}/**/*") if p.is_file()]

    restore_url, headers = f"/gradio_api/mien/restore?id={'0' * 32}", {"X-Mien-Visitor": ana.secret}
    assert "damaged" in ana.http.post(restore_url, content=photo, headers=headers).text
    assert ana.post_action("label", "list_sources", padding="x" * 5 * 2**20).status_code == 413
    assert ana.http.post("/gradio_api/upload", content=iter([b"no length"])).status_code == 411
    assert (
        ana.call_action("video", "describe_video", digest=ana.add_video(clip, MARKUP))["name"]
        == MARKUP
    )
    assert len(read_stored_labels(ana.workspace)) == 3


def test_labels_and_the_invitation_are_restored_after_a_stop_and_a_wipe(
    space, ana, other_visitor, clip
):
    other_visitor.invitation = ana.call_action("workspace", "create_invitation")
    other_visitor.label_faces(ana.source, "Ben", 1)
    before = read_stored_labels(ana.workspace)
    space.stop()
    shutil.rmtree(space.workspace)
    space.start()
    for visitor in (ana, other_visitor):
        visitor.sign_in(PASSWORD)
    assert other_visitor.call_action("label", "list_sources")["annotators"] == ["Ana", "Ben"]
    assert read_stored_labels(ana.workspace) == before
    with zipfile.ZipFile(io.BytesIO(ana.export_labels())) as export:
        assert sum(name.startswith("crops/") for name in export.namelist()) == 3
    remaining = ana.list_candidates(ana.analyse_video(clip), "Ana")
    assert remaining and not {o["id"] for o in remaining} & {o["id"] for o in ana.labelled}


def test_an_idle_workspace_is_backed_up_again_after_the_backup_is_emptied(space, ana):
    wait_until(lambda: not ana.call_action("workspace", "get_status")["backup"]["isBehind"])
    shutil.rmtree(space.bucket / "mien-backup")
    assert wait_until(lambda: list(space.bucket.glob(f"*/{ana.workspace.root.name}/*.gz")))
