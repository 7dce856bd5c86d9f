"""Setting up the local model: installing Ollama, and downloading weights."""

from unittest import mock

from fake_model import Http, Raw
from support import Case, posix_only

from mirrorbot.lib.errors import Failed
from mirrorbot.model import hugging_face, ollama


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
