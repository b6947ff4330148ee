"""`mien labels`."""

import json

from tests.support.labelled import MIXED_LABELS, store_labels
from tests.support.tables import read_csv_rows


def test_export_import_agreement_and_split(mien, workspace, tmp_path):
    def run_command(*arguments):
        status, stdout, stderr = mien("labels", *arguments)
        assert status == 0, stderr
        return stdout and json.loads(stdout)

    store_labels(workspace, MIXED_LABELS)
    run_command("export", "--out", archive := tmp_path / "labels.zip")
    assert run_command("import", archive)["already here"] == len(MIXED_LABELS)
    assert run_command("agreement", archive) == run_command("agreement")
    assert run_command("agreement")["frame"]["all"]["items"] == 2
    run_command("export", "--out", tmp_path / "export")
    sheet = tmp_path / "export" / "coding_sheet.csv"
    run_command("split", sheet, "--label", "sub", "--out", tmp_path / "split")
    assert len(read_csv_rows(tmp_path / "split" / "test.csv")) == 1


def test_refused_export_exits_with_one_line_that_names_the_file(mien, workspace, tmp_path):
    store_labels(workspace, MIXED_LABELS)
    (path := tmp_path / "thesis.zip").write_bytes(b"mine")
    status, _, stderr = mien("labels", "export", "--out", path)
    assert status != 0 and "thesis.zip" in stderr and len(stderr.splitlines()) == 1
    assert path.read_bytes() == b"mine"
