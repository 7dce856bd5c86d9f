"""The programs in scripts/."""

import shutil
import subprocess
import unittest

from support import ROOT, Case, finish


@unittest.skipUnless(shutil.which("git"), "needs git")
class TagLayers(Case):
    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", "-C", self.folder, *identity, *arguments], text=True).strip()

    def test_tags_and_branches_come_from_trailers_and_never_move(self):
        script = self.write("scripts/tag_layers.py", (ROOT / "scripts/tag_layers.py").read_bytes())
        self.git("init", "-q", "-b", "main")
        for message in (
            "Gate\n\nNotes.\n\nLayer: v0.0.0 layer-0-core",
            "Mention Layer: v9.9.9",
            "Fix\n\nLayer: v0.0.1",
        ):
            self.git("commit", "-q", "--allow-empty", "-m", message)
        first, second = (finish(self.spawn(program=script)) for _ in range(2))
        self.assertEqual((first.code, first), (0, second))
        self.assertIn("git push origin main layer-0-core v0.0.0 v0.0.1\ngh release create v0.0.0", first.out)
        self.assertEqual(self.git("tag").split(), ["v0.0.0", "v0.0.1"])
        self.assertIn("Notes.", self.git("cat-file", "tag", "v0.0.0"))
        self.assertEqual(self.git("rev-parse", "layer-0-core"), self.git("rev-parse", "main~2"))
        self.git("tag", "-f", "v0.0.0", "main")
        self.assert_fails(finish(self.spawn(program=script)), 1, "points at another commit")


class LocalModel(Case):
    def test_a_bad_model_name(self):
        self.assert_fails(finish(self.spawn("--model", "../x", program="scripts/local_model.py")), 2, "OWNER/NAME")
