"""The files of an export, and what an export may replace."""

import re
import shutil
import time
import zipfile
from datetime import datetime

import pytest
from pympi.Elan import Eaf

from annotate.backup.merging import merge_parts
from annotate.backup.parts import write_part
from annotate.export import export_labels
from annotate.importing import import_labels
from annotate.photos import delete_source
from annotate.splits import SplitScheme
from annotate.store import open_label_store
from annotate.stratification import SplitRatios
from annotate.workspace_metadata import save_start_offsets
from emotion_core import MienError, Segment, Workspace
from emotion_core.results.edits import Edits
from tests.support.labelled import (
    MIXED_LABELS,
    VIDEO,
    downgrade_export,
    edit_csv_rows,
    iter_interrupted_runs,
    make_label,
    read_directory,
    store_labels,
)
from tests.support.tables import read_csv_rows

OTHER_VIDEO = "cd" * 16


@pytest.fixture
def export(workspace, tmp_path):
    store_labels(workspace, MIXED_LABELS)
    Edits(segments=[Segment("Opening", 0, 10)]).save(workspace.get_edits_path(VIDEO))
    export_labels(workspace, tmp_path / "export", SplitScheme())
    return tmp_path / "export"


def load_elan_file(directory):
    [path] = directory.glob("elan/*.eaf")
    return Eaf(str(path))


def test_no_exported_text_is_a_formula(export):
    cells = [
        c for path in export.glob("*.csv") for row in read_csv_rows(path) for c in row.values()
    ]
    assert "'+Lee; Jr" in cells
    assert not [cell for cell in cells if re.match(r"[=+@]|-(?![\d.]+$)", cell)]


def test_splits_hold_each_final_label_once_with_its_image(export):
    rows = read_csv_rows(export / "train.csv") + read_csv_rows(export / "test.csv")
    assert len(rows) == len({row["file"] for row in rows}) == 16
    assert [row["label"] for row in rows if row["time"] == "3.0"] == ["fear"]
    assert all((export / row["file"]).is_file() for row in rows)


def test_coding_sheet(export):
    assert (export / "coding_sheet.csv").read_text("utf-8").splitlines() == [
        "debat,segmen,part,sub,me,eks,au,label,onset,apex,offset",
        "debate,Opening,1,Zoë,1,surprise,1+26,5,5.0,5.2,5.4",
        "debate,Opening,1,Zoë,2,others,'-12 half,2,6.0,6.1,6.2",
    ]


def test_elan_file_has_every_answer_on_its_persons_tier(export):
    document = load_elan_file(export)
    tiers = {name: document.get_annotation_data_for_tier(name) for name in document.tiers}
    assert sum(map(len, tiers.values())) == len(MIXED_LABELS)
    assert tiers["Zoë events (Ana)"][0] == (5000, 5400, "surprise; AU 1+26; apex 5.200")


def test_elan_time_origin_survives_an_import_without_the_video(workspace, export, tmp_path):
    with open_label_store(workspace, write=True) as store:
        save_start_offsets(store, {VIDEO: 1.25})
    export_labels(workspace, export, SplitScheme())
    import_labels(other := Workspace(tmp_path / "other"), export)
    export_labels(other, tmp_path / "again", SplitScheme())
    assert load_elan_file(tmp_path / "again").media_descriptors[0]["TIME_ORIGIN"] == "1250"


@pytest.mark.parametrize(("zone", "offset"), [("IST-5:30", "+05:30"), ("NST3:30", "-03:30")])
def test_elan_date_is_valid_in_half_hour_time_zones(workspace, export, monkeypatch, zone, offset):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        export_labels(workspace, export, SplitScheme())
    time.tzset()
    date = load_elan_file(export).adocument["DATE"]
    assert date.endswith(offset) and datetime.fromisoformat(date)


def test_rewrite_removes_stale_files_and_keeps_the_users(workspace, export):
    store_labels(workspace, [other_label := make_label(1, source=OTHER_VIDEO)])
    export_labels(workspace, export, SplitScheme(ratios=SplitRatios(validation=0.2)))
    assert read_csv_rows(export / "validation.csv")
    user_files = {"crops/abc.png": b"1", "elan/mine.eaf": b"2", "notes.txt": b"3"}
    for name, content in user_files.items():
        (export / name).write_bytes(content)
    delete_source(workspace, VIDEO)
    export_labels(workspace, export, SplitScheme())
    files = read_directory(export)
    assert user_files.items() <= files.items()
    assert files.keys() - user_files.keys() == {
        "export.json",
        "videos.json",
        "labels.csv",
        "train.csv",
        "test.csv",
        "elan/debate_cdcdcdcd.eaf",
        other_label.image_name,
    }


@pytest.mark.parametrize("name", ["train.csv", "elan/debate_abababab.eaf"])
def test_edited_file_is_not_replaced(workspace, export, name):
    (export / name).write_text("edited")
    before = read_directory(export)
    with pytest.raises(MienError, match=f"{name}: changed"):
        export_labels(workspace, export, SplitScheme())
    assert read_directory(export) == before


@pytest.mark.parametrize(
    "files", [{"notes.txt": "1"}, {"export.json": "{}", "validation.csv": "1"}]
)
def test_foreign_directory_is_refused(workspace, export, tmp_path, files):
    (directory := tmp_path / "foreign").mkdir()
    for name, text in files.items():
        (directory / name).write_text(text)
    with pytest.raises(MienError, match=next(iter(files))):
        export_labels(workspace, directory, SplitScheme())
    assert read_directory(directory).keys() == files.keys()


def test_only_an_unchanged_own_zip_is_replaced(workspace, export, tmp_path):
    path = tmp_path / "labels.zip"
    export_labels(workspace, path, SplitScheme())
    store_labels(workspace, [added := make_label(500)])
    export_labels(workspace, path, SplitScheme())
    with zipfile.ZipFile(path, "a") as archive:
        assert added.image_name in archive.namelist()
        archive.writestr("notes.txt", "mine")
    with zipfile.ZipFile(unrelated := tmp_path / "unrelated.zip", "w") as archive:
        archive.writestr("thesis.txt", "mine")
    for archive_path in (path, unrelated):
        before = archive_path.read_bytes()
        with pytest.raises(MienError, match=archive_path.name):
            export_labels(workspace, archive_path, SplitScheme())
        assert archive_path.read_bytes() == before


@pytest.mark.parametrize("name", ["colleague", "colleague.zip"])
def test_colleagues_export_is_not_replaced_even_after_an_import(workspace, export, tmp_path, name):
    import_labels(colleague := Workspace(tmp_path / "other"), export)
    export_labels(colleague, tmp_path / name, SplitScheme())
    import_labels(workspace, tmp_path / name)
    with pytest.raises(MienError, match="another input"):
        export_labels(workspace, tmp_path / name, SplitScheme())


def test_restored_workspace_replaces_its_own_export(workspace, export, tmp_path):
    store_labels(workspace, [make_label(1, source=OTHER_VIDEO)])
    delete_source(workspace, VIDEO)
    write_part(workspace, part := tmp_path / "part.gz", None)
    with open_label_store(restored := Workspace(tmp_path / "restored"), write=True) as store:
        merge_parts(restored, store, [part])
    export_labels(restored, export, SplitScheme())
    assert len(read_csv_rows(export / "labels.csv")) == 1


def test_own_legacy_export_is_preserved(workspace, export, tmp_path):
    before = read_directory(downgrade_export(export))
    archive = tmp_path / shutil.make_archive(tmp_path / "old", "zip", export)
    archive_content = archive.read_bytes()
    for path in (export, archive, export, archive):
        export_labels(workspace, path, SplitScheme())
    assert (export / "before-upgrade" / "train.csv").read_bytes() == before["train.csv"]
    assert (tmp_path / "old.before-upgrade.zip").read_bytes() == archive_content


def test_edited_legacy_export_is_refused(workspace, export):
    edit_csv_rows(downgrade_export(export) / "train.csv", bool, label="fear")
    with pytest.raises(MienError, match=r"export\.json"):
        export_labels(workspace, export, SplitScheme())


def test_interrupted_rewrite_never_leaves_mixed_splits(workspace, tmp_path, monkeypatch):
    def rewrite_export():
        export_labels(workspace, export, SplitScheme(ratios=SplitRatios(0.6)))

    store_labels(workspace, [make_label(20 * index) for index in range(4)])
    export_labels(workspace, export := tmp_path / "export", SplitScheme())
    interruption_count = 0
    for _ in iter_interrupted_runs(monkeypatch, rewrite_export):
        interruption_count += 1
        names = [row["file"] for path in export.glob("t*.csv") for row in read_csv_rows(path)]
        assert len(names) == len(set(names))
        assert len(names) == 4 or not (export / "export.json").exists()
        export_labels(workspace, export, SplitScheme())
    assert interruption_count > 5
