"""tag_layers.py on a scratch repository, and local_model.py's downloads from a loopback hub."""

import shutil
import subprocess
import unittest
from unittest import mock

from fake_model import Http, Raw
from support import ROOT, Case, finish, posix_only

from mirrorbot.lib.errors import Failed
from mirrorbot.model import hugging_face, ollama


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
    @posix_only
    def test_if_ollama_cannot_be_installed_it_says_how_to_get_it_and_leaves_nothing(self):
        python = self.write("python", "#!/bin/sh\necho 'No module named ensurepip' >&2; exit 1")
        python.chmod(0o755)
        self.patch(mock.patch("sys.executable", str(python)))
        ran = self.cli("local", PATH="")
        self.assertEqual(ran.code, 1)
        self.assertRegex(ran.err, "python3-venv.*ollama.com/download.*ensurepip")
        self.assertEqual([path for path in ollama.cache_folder().iterdir() if path.is_dir()], [])

    def test_a_bad_model_name(self):
        self.assert_fails(finish(self.spawn("--model", "../x", program="scripts/local_model.py")), 2, "OWNER/NAME")

    def test_a_cut_download_leaves_nothing_and_can_be_repeated(self):
        url, target = f"{self.model.url}/weights", self.home / "weights"
        self.assertFalse(hugging_face.download(url, target))
        self.model.listings["/v1/weights"] = Raw(
            lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
        )
        self.assertRaisesRegex(Failed, "cut short", hugging_face.download, url, target)
        self.assertEqual(self.files(), {})
        self.model.listings["/v1/weights"] = Http(200, b"whole")
        self.assertTrue(hugging_face.download(url, target))
        self.assertEqual(self.files(), {"weights": b"whole"})
