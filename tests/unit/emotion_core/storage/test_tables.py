import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from emotion_core.storage.schemas import define_tensor
from emotion_core.storage.tables import ParquetTable, build_records, write_table

SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "flag": pa.bool_(),
        "points": define_tensor(pa.float16(), 5, 2),
        "blob": pa.binary(),
    }
)


@pytest.mark.parametrize("seed", range(8))
def test_any_range_reads_back_whatever_the_chunks(tmp_path, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(900)) * bool(seed)  # a row group holds about 250
    columns = {
        "id": np.arange(count),
        "flag": rng.random(count) < 0.5,
        "points": rng.random((count, 5, 2)),
        "blob": np.array([rng.bytes(rng.integers(9)) for _ in range(count)], object),
    }
    records = build_records(SCHEMA, columns)
    write_table(tmp_path / "whole", SCHEMA, [records])
    write_table(tmp_path / "split", SCHEMA, np.split(records, np.sort(rng.integers(900, size=4))))
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "split").read_bytes()
    assert pq.read_table(tmp_path / "whole")["flag"].to_pylist() == records["flag"].tolist()

    table, rows = ParquetTable(tmp_path / "whole"), rng.permutation(count)[:20]
    start, stop = np.sort(rng.integers(900, size=2))
    for name in SCHEMA.names:
        np.testing.assert_array_equal(table.read(start, stop)[name], records[start:stop][name])
        np.testing.assert_array_equal(table.take(rows, [name])[name], records[rows][name])
