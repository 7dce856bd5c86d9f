"""Read Word files, workbooks and PDFs as text. Errors are raised as UnreadableFile."""

import re

from mirrorbot.lib import docx, office, pdf, xlsx
from mirrorbot.lib.errors import UnreadableFile
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.user_files import MIB

PDF, OFFICE = "pdf", "office"
LARGEST_FILE, LARGEST_TEXT = 50 * MIB, 8 * MIB
HEAD = 1024  # how many leading bytes `kind_of` needs


def kind_of(head: bytes) -> str | None:
    """Return PDF, OFFICE or None for a file's first bytes. Any zip file counts as OFFICE until it is opened."""
    if re.match(rb"(\xef\xbb\xbf)?\s*%PDF-\d", head[:HEAD]):
        return PDF
    return OFFICE if head.startswith(office.SIGNATURES) else None


def require_readable(kind: str | None, size: int, settings: Settings) -> None:
    if size > LARGEST_FILE:
        raise UnreadableFile(f"it is over the limit of {LARGEST_FILE // MIB} MiB")
    if kind == PDF:
        pdf.command_line(settings)


def text_of(data: bytes, settings: Settings) -> str:
    kind = kind_of(data)
    require_readable(kind, len(data), settings)
    if kind == PDF:
        return pdf.text_of(data, settings, LARGEST_TEXT)
    lines, size = [], 0
    for line in xlsx.lines_of(data) if office.is_a_workbook(data) else [docx.text_of(data)]:
        if (size := size + len(line)) > LARGEST_TEXT:
            raise UnreadableFile(f"its text is over the limit of {LARGEST_TEXT // MIB} MiB")
        lines.append(line)
    return "\n".join(lines)
