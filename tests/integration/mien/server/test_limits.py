"""The limits on videos, tables and zips, and the server's caches."""

import gzip
import zipfile

import cv2
import numpy as np
import pytest
from openpyxl import Workbook

from annotate.importing import import_labels
from annotate.photos import add_photo
from annotate.store import open_label_store
from emotion_core.errors import MienError
from emotion_core.media.frame import encode_jpeg
from emotion_core.media.video import Video
from emotion_core.results.label_database import LabelReader
from emotion_core.results.reviews import load_reviews
from emotion_core.storage.archive_limits import ArchiveLimits
from mien import examples
from mien.server.context import Server
from mien.server.limits import GB, Limits, read_quota
from tests.support.clips import write_clip
from tests.support.labelled import VIDEO, make_label, store_labels


def test_a_two_hour_debate_in_1080p_is_within_the_limits(tmp_path):
    frames = [np.zeros((1080, 1920, 3), np.uint8)] * 3
    debate = Video(write_clip(tmp_path / "debate.mkv", frames, times=[0, 3600, 7200]))
    assert debate.measure_duration() >= 7200
    for limits in (Limits(), Limits.for_visitors(read_quota()[0])):
        limits.check_video(debate)
    assert Limits().upload_bytes > 20e6 / 8 * 2 * 3600  # at a broadcaster's 20 Mbit/s
    assert Limits.for_visitors(read_quota()[0]).upload_bytes == 4 * GB


def test_a_header_that_understates_the_length_does_not_lift_the_limit(tmp_path):
    times = range(0, 3 * 3600 + 20, 9)
    path = write_clip(
        tmp_path / "a.mkv", [np.zeros((16, 16, 3), np.uint8)] * len(times), times=times
    )
    path.write_bytes(path.read_bytes().replace(b"03:00:18", b"00:00:18"))
    video = Video(path)
    assert video.measure_duration() < 60
    Limits().check_video(video)
    with pytest.raises(MienError, match="limit of 3 hours"):
        Limits.for_visitors(read_quota()[0]).check_video(video)


@pytest.mark.parametrize("setting", ["lots", "0", "-1", "nan", "inf"])
def test_an_invalid_quota_error_names_the_variable(monkeypatch, setting):
    monkeypatch.setenv("MIEN_QUOTA_GB", setting)
    with pytest.raises(MienError, match=f"MIEN_QUOTA_GB={setting}"):
        read_quota()


def test_custom_engines_never_evict_the_default(workspace, tmp_path, monkeypatch):
    class Engine:
        def __init__(self, *_):
            self.detector = object()

    monkeypatch.setattr("emotion_core.engine.Engine", Engine)
    server = Server(workspace, is_private=False)
    default = server.get_engine()
    custom = [server.get_engine(tmp_path / str(number)) for number in range(20)]
    assert server.get_engine() is default and server.get_engine(tmp_path / "19") is custom[19]
    assert {engine.detector for engine in custom} == {default.detector}


def test_reviews_are_read_again_only_after_a_change(workspace, monkeypatch):
    store_labels(workspace, [make_label(1)])
    first = load_reviews(workspace, VIDEO)
    with monkeypatch.context() as patch:
        patch.setattr(LabelReader, "list_labels", None)
        assert load_reviews(workspace, VIDEO) is first
    with open_label_store(workspace, write=True) as store:
        store.delete_source(VIDEO)
    store_labels(workspace, [make_label(1, "sad")])
    assert [review.label for review in load_reviews(workspace, VIDEO)] == ["sad"]


def test_the_label_tab_finds_the_faces_that_the_photo_tab_does(workspace, engine, tmp_path):
    image = np.zeros((1080, 1920, 3), np.uint8)
    image[:81, :144] = cv2.resize(examples.create_photo(), (144, 81), interpolation=cv2.INTER_AREA)
    (path := tmp_path / "far.jpg").write_bytes(encode_jpeg(image))
    assert add_photo(workspace, path, "far", engine) == len(engine.analyse_image(path)) == 2


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def write_sheet(path, rows, text="x"):
    book = Workbook()
    for _ in range(rows):
        book.active.append([text])
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.csv", lambda p: p.write_bytes(b"1\n" * 200), "limit of 100 rows"),
        ("a.csv", lambda p: p.write_bytes(b"1\r" * 200), "limit of 100 rows"),
        ("a.csv", lambda p: p.write_bytes(b"1\r\n" * 100), "no header row"),
        ("a.csv.gz", lambda p: p.write_bytes(gzip.compress(b"\n" * 200)), "limit of 100 rows"),
        ("a.csv.gz", lambda p: p.write_bytes(gzip.compress(bytes(2**21))), "limit of 1 MB"),
        ("a.xlsx", lambda p: write_sheet(p, 200), "limit of 100 rows"),
        ("a.xlsx", lambda p: write_sheet(p, 100), "no header row"),
        ("a.xlsx", lambda p: write_zip(p, {"sheet": bytes(2**21)}), "limit of 1 MB"),
        ("a.zip", lambda p: write_zip(p, {"labels.csv": b"1\n" * 200}), "limit of 100 rows"),
        ("a.zip", lambda p: write_zip(p, {"labels.csv": "", "b": bytes(2**21)}), "limit of 1 MB"),
        ("a.zip", lambda p: write_zip(p, dict.fromkeys(map(str, range(201)), "")), "200 files"),
        ("a.zip", lambda p: write_zip(p, {"labels.csv": ""}, zipfile.ZIP_BZIP2), "zip it again"),
    ],
)
def test_oversized_input_is_refused_before_it_is_parsed(workspace, tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(MienError, match=message):
        import_labels(workspace, tmp_path / name, ArchiveLimits(max_rows=100, max_unpacked_mb=1))
