"""The sandboxed command that turns a PDF into text."""

import os
from unittest import mock

from support import Case, posix_only

from mirrorbot.lib import bubblewrap, pdf
from mirrorbot.lib.settings import Settings


@posix_only
class CommandLine(Case):
    def test_a_pdftotext_is_mounted_though_its_folder_starts_like_a_system_folder(self):
        program = self.write("optional/bin/pdftotext", "").resolve()
        program.chmod(0o755)
        self.patch(mock.patch.object(bubblewrap, "SYSTEM", (str(program.parents[2] / "opt"),)))
        self.patch(mock.patch.object(bubblewrap, "require", lambda name, *_: name))
        command = pdf.command_line(Settings({**os.environ, "PATH": str(program.parent)}))
        self.assertIn(f"--ro-bind {program} {program}", " ".join(command))
