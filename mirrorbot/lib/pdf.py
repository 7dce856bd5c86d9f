"""The text of a PDF, from `pdftotext`. Anyone may have made the file, so that program runs in a sandbox."""

import os
import subprocess
import tempfile
import threading
from contextlib import ExitStack

from mirrorbot.data.text import brief, row_numbers
from mirrorbot.lib import bubblewrap
from mirrorbot.lib.errors import Refused, UnreadableFile
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.user_files import MIB

SECONDS, MOST_MEMORY = 30, 2048 * MIB
INSTALL = "`apt install poppler-utils`, `dnf install poppler-utils` or `brew install poppler`"


class NoText(ValueError):
    """The PDF's pages are only pictures."""


def command_line(settings: Settings) -> list[str]:
    """Return the command that converts stdin to stdout. Raises UnreadableFile, with advice, if a program is missing."""
    if not (found := bubblewrap.on_path("pdftotext", settings.get("PATH"))):
        raise UnreadableFile(f"reading a PDF needs pdftotext: {INSTALL}")
    program = os.path.realpath(found)
    command = [program, "-layout", "-enc", "UTF-8", "-eol", "unix", "-", "-"]
    if settings.switch("MIRROR_SANDBOX") is False:
        return command
    try:
        sandbox = [bubblewrap.require("bwrap", "bubblewrap", settings.get("PATH")), *bubblewrap.first_options()]
        limits = [bubblewrap.require("prlimit", "util-linux", os.defpath), f"--as={MOST_MEMORY}", "--core=0"]
    except Refused as error:
        raise UnreadableFile(f"a PDF is read in a sandbox, and {error}") from None
    prefix = os.path.dirname(os.path.dirname(program))  # it may have been installed outside the system's folders
    system_folders = tuple(f"{folder}/" for folder in bubblewrap.SYSTEM)
    for path in (program, os.path.join(prefix, "lib"), os.path.join(prefix, "share", "poppler")):
        if os.path.exists(path) and not f"{path}/".startswith(system_folders):
            sandbox += ["--ro-bind", path, path]
    return [*sandbox, "--remount-ro", "/", "--", *limits, "--", *command]


def text_of(data: bytes, settings: Settings, most_bytes: int) -> str:
    """Return a PDF's text, keeping the layout of its columns. Raises UnreadableFile."""
    pages = _run(command_line(settings), data, most_bytes).removesuffix("\f").split("\f")
    blank = [number for number, page in enumerate(pages, 1) if not page.strip()]
    if len(blank) == len(pages):
        raise NoText("it is a scan, with no text; add some with OCR, or turn its pages into images with pdftoppm")
    if len(pages) == 1:
        return pages[0].strip("\n")
    parts = [f"[page {number}]\n{page.strip(chr(10))}" for number, page in enumerate(pages, 1) if page.strip()]
    notice = [f"[{row_numbers(blank, 'page')}: no text, so blank or scanned]"] if blank else []
    return "\n".join([*notice, *parts])


def _run(command: list[str], data: bytes, most_bytes: int) -> str:
    with ExitStack() as stack:
        given, errors = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        given.write(data)
        given.seek(0)
        process = subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=errors, env={})
        stack.enter_context(process)
        stack.callback(process.kill)
        timer = threading.Timer(SECONDS, process.kill)
        stack.callback(timer.cancel)
        timer.start()
        assert process.stdout
        if len(text := process.stdout.read(most_bytes + 1)) > most_bytes:
            raise UnreadableFile(f"its text is over the limit of {most_bytes // MIB} MiB")
        if process.wait() == 0:
            return text.decode(errors="replace")
        errors.seek(0)
        complaint = errors.read(2000)
    if process.returncode == -9:
        raise UnreadableFile(f"pdftotext did not finish in {SECONDS} s")
    if complaint.startswith(b"bwrap:"):
        raise UnreadableFile(f"a PDF is read in a sandbox, and {bubblewrap.does_not_work(command[0], complaint)}")
    if b"Incorrect password" in complaint:
        raise UnreadableFile("it has a password; open it and save a copy without one")
    error_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
    raise UnreadableFile(f"the PDF is damaged ({brief(error_line, 120)}); get it again, or print it to a new PDF")
