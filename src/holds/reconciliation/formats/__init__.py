"""Reads bank statements and processor reports into plain records. No database, no clock."""

from .errors import FileError
from .options import ReadOptions
from .read import FILE_BYTES_MAX, check_size, read_file
from .records import Contents, Entry, Report, ReportRow, Statement

__all__ = [
    "FILE_BYTES_MAX",
    "Contents",
    "Entry",
    "FileError",
    "ReadOptions",
    "Report",
    "ReportRow",
    "Statement",
    "check_size",
    "read_file",
]
