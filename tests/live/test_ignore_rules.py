"""What the workspace leaves out, against git, on generated rules."""

import os
import random
import shutil
import subprocess

from live_support import Case

from layers.workspace.folder import Folder
from layers.workspace.walking import Walk
from mirrorbot.lib.settings import Settings

NAMES = ("a", "b", "ab", "B", "a.log", "b c", "x ", "#d", "!e", "build", "build*", "[f]", "é", "-", "a\\b", "7")
PIECES = (
    *("a", "b", "ab", "B", "build", "é", "*", "*", "**", "**", "?", "??", "a*", "*b", "*.log", "*a*b*", "b c", "b\\ c"),
    *(
        "x\\ ",
        "x ",
        "\\#d",
        "#d",
        "\\!e",
        "build\\*",
        "\\[f]",
        "[f]",
        "[a-b]",
        "[!a]",
        "[^b]*",
        "[]a]",
        "[b-a]",
        "[a-]",
    ),
    *("[[:digit:]]", "[[:upper:]-]", "[a", "a\\", "a\\\\b", "*b**"),
)


class AgainstGit(Case):
    def git(self, *arguments, cwd=None):
        return subprocess.run(["git", *arguments], cwd=cwd or self.top, capture_output=True, check=True).stdout

    def rules(self):
        choose, lines = self.chance.choice, []
        for _ in range(self.chance.randrange(5)):
            pattern = "/".join(choose(PIECES) for _ in range(choose([1, 1, 1, 2, 2, 3])))
            lines.append(choose(["", "", "", "!"]) + choose(["", "", "/"]) + pattern + choose(["", "", "/", "  "]))
        return choose(["", "", "\ufeff"]) + choose(["\n", "\r\n"]).join(lines) + "\n"

    def fill(self, folder, depth):
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_bytes(self.rules().encode())
        for name in self.chance.sample(NAMES, 6):
            if depth and self.chance.random() < 0.4:
                self.fill(folder / name, depth - 1)
            else:
                (folder / name).touch()

    def assert_alike(self, folder):
        listed = self.git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=folder)
        settings = Settings(os.environ)
        settings.workspace = str(folder)
        ours = {found.path for found in Walk(settings, 10**6, Folder(str(folder))).beneath("") if not found.is_folder}
        rules = {
            str(path): path.read_bytes() for path in self.folder.rglob("*") if path.name.endswith(("ignore", "exclude"))
        }
        self.assertEqual(ours, set(os.fsdecode(listed).split("\0")[:-1]), rules)

    def test_generated_rules(self):
        for seed in range(300):
            self.chance, self.top = random.Random(seed), self.folder / "top"
            with self.subTest(seed):
                shutil.rmtree(self.top, ignore_errors=True)
                self.fill(self.top, 2)
                self.fill(self.top / "inner", 1)
                self.git("init", "-q", f"--object-format={'sha256' if seed % 7 == 0 else 'sha1'}")
                self.write("top/.git/info/exclude", self.rules())
                self.write("config/git/ignore", self.rules())
                self.write("user/mine-ignore", self.rules())
                self.write("user/.gitconfig", "[core]\n\texcludesFile = ~/mine-ignore\n" if seed % 3 == 0 else "")
                files = sorted(path for path in self.top.rglob("*") if path.is_file() and ".git" not in path.parts)
                self.git("--literal-pathspecs", "add", "-f", *self.chance.sample(files, 4))
                self.git("update-index", "--index-version", str(2 + seed % 3))
                self.assert_alike(self.top)
                if subprocess.run(["git", "check-ignore", "-q", "--no-index", "inner"], cwd=self.top).returncode:
                    self.assert_alike(self.top / "inner")

    def test_a_worktree_and_names_in_any_case(self):
        self.top = self.write("top/.gitignore", "*.LOG\n").parent
        self.git("init", "-q")
        self.git("config", "core.ignoreCase", "true")
        self.git("add", ".")
        self.git("-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "first")
        self.git("worktree", "add", "-q", "../other")
        self.write("top/.git/info/exclude", "mine\n")
        for name in ("mine", "a.log", "kept"):
            self.write(f"other/{name}", "")
        self.assert_alike(self.folder / "other")
