import pyarrow as pa

from emotion_core.results.table_formats import ExportTable
from emotion_core.storage.schemas import define_column


def test_csv_rounds_as_python_does_and_leaves_missing_cells_empty():
    schema = pa.schema(
        [define_column("time", pa.float64(), "", decimals=4), ("n", pa.int64()), ("x", pa.string())]
    )
    times = [round(index * 1001 / 24000, 6) for index in range(500)]  # many are ties
    rows = [{"time": time, "n": -0.2, "x": "a,nan"} for time in times]
    lines = "".join(ExportTable.from_rows(schema, [*rows, {}]).iter_csv()).splitlines()
    assert lines == ["time,n,x", *(f'{round(time, 4)},0,"a,nan"' for time in times), ",,"]
