"""Files on disk: the workspace, Parquet tables, migrations and spreadsheets."""
