"""Size limits for uploaded tables and zip archives, checked before they are parsed."""

import io
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from emotion_core.errors import MienError
from emotion_core.storage.sheets import (
    HEADER_SEARCH_ROWS,
    READ_ERRORS,
    WORKBOOK_SUFFIXES,
    TablePath,
    open_decompressed,
)

_CHUNK_BYTES = 2**20
_ZIP_ENTRY_SIGNATURE = b"PK\x01\x02"
# zipfile decompresses the other methods without regard to the stated size.
_BOUNDED_COMPRESSION = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_FLAG = 1


@dataclass(frozen=True)
class ArchiveLimits:
    max_rows: int = 1_000_000
    max_unpacked_mb: int = 4000

    def check_zip(self, file: IO[bytes], name: str) -> None:
        max_files = 2 * self.max_rows
        # Counted first, since ZipFile loads the entire central directory into memory.
        if self._count_markers(file, name, [_ZIP_ENTRY_SIGNATURE], max_files) > max_files:
            raise MienError(f"{name}: more than the limit of {max_files:,} files")
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
        self._check_size(name, sum(member.file_size for member in members))
        for member in members:
            if (
                member.compress_type not in _BOUNDED_COMPRESSION
                or member.flag_bits & _ENCRYPTED_FLAG
            ):
                raise MienError(f"{name}: zip it again with Deflate compression and no password")

    def check_table(self, path: TablePath) -> None:
        """A damaged file passes this check; its reader reports it."""
        max_rows, row_count = self.max_rows + HEADER_SEARCH_ROWS, 0
        with suppress(*READ_ERRORS), open_decompressed(path) as file:
            if path.suffix.lower() in WORKBOOK_SUFFIXES:
                row_count = self._count_workbook_rows(file, path.name, max_rows)
            else:
                row_count = self._count_markers(file, path.name, [b"\n", b"\r"], max_rows)
        if row_count > max_rows:
            raise MienError(f"{path.name}: more than the limit of {self.max_rows:,} rows")

    def _count_workbook_rows(self, file: IO[bytes], name: str, limit: int) -> int:
        self._check_size(name, file.seek(0, io.SEEK_END))
        file.seek(0)
        workbook = io.BytesIO(file.read())
        self.check_zip(workbook, name)
        row_count = 0
        with zipfile.ZipFile(workbook) as archive:
            for member in archive.infolist():
                with archive.open(member) as part:
                    row_count = max(row_count, self._count_markers(part, name, [b"row>"], limit))
        return row_count

    def _count_markers(self, file: IO[bytes], name: str, markers: list[bytes], limit: int) -> int:
        """Count the most frequent of `markers`, stopping once the count exceeds `limit`."""
        counts, byte_count = dict.fromkeys(markers, 0), 0
        while max(counts.values()) <= limit and (chunk := file.read(_CHUNK_BYTES)):
            byte_count += len(chunk)
            self._check_size(name, byte_count)
            for marker in markers:
                counts[marker] += chunk.count(marker)
        return max(counts.values())

    def _check_size(self, name: str, byte_count: int) -> None:
        if byte_count > self.max_unpacked_mb * 2**20:
            raise MienError(f"{name}: over the limit of {self.max_unpacked_mb:,} MB when unpacked")
