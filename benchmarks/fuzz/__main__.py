"""Run each of our parsers under a coverage-guided fuzzer. It needs atheris from pip, and @jazzer.js/core from npm."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import ROOT, clean_environment, print_table

TARGETS = ("chat", "responses", "messages", "tables", "docx", "xlsx", "zip", "ignore", "markdown")
CAPS = ("-timeout=5", "-rss_limit_mb=1024", "-max_len=8192")
MARKDOWN = (
    "# w1x\n\n1. **w2x** `w3x`\n   - [w4x](http://a/b)\n\n> w5x\n\n| w6x | b |\n|--:|-|\n| ~~c~~ |\n\n```py\nw7x\n```"
)


def fuzz(name: str, seconds: int, failures: Path) -> list[object]:
    with tempfile.TemporaryDirectory() as scratch:
        (corpus := Path(scratch, "corpus")).mkdir()
        command = [sys.executable, "-m", "benchmarks.fuzz.one_target", name, str(corpus)]
        if name == "markdown":
            (corpus / "first").write_text(MARKDOWN)
            command = ["jazzer", as_one_script(Path(scratch)), str(corpus), "--sync", "--"]
        limits = [*CAPS, f"-max_total_time={seconds}", f"-artifact_prefix={failures}/{name}-"]
        ran = subprocess.run(
            [*command, *limits], cwd=ROOT, env=clean_environment(), capture_output=True, text=True, errors="replace"
        )
    if ran.returncode:
        print(name, ran.stdout[-2000:], re.sub(r"(?m)^#\d.*\n", "", ran.stderr)[-2000:], file=sys.stderr)
    inputs, edges = (re.findall(r"#(\d+)\s.*cov: (\d+)", ran.stderr) or [(0, 0)])[-1]
    return [name, f"{int(inputs):,}", edges, "a failure" if ran.returncode else "none"]


def as_one_script(folder: Path) -> str:
    """The page's module, with the target's few lines in the place of the browser's document."""
    source = (ROOT / "layers/web/static/markdown.js").read_text(encoding="utf-8")
    shutil.copy(Path(__file__).with_name("markdown_target.js"), script := folder / "target.js")
    with script.open("a", encoding="utf-8") as file:
        file.write(re.sub(r"(?m)^import .*|^export ", "", source))
    return str(script)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=180, help="for each")
    parser.add_argument(
        "--failures", type=Path, default=Path(tempfile.gettempdir()), help="where such inputs are saved"
    )
    options = parser.parse_args()
    with ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(lambda name: fuzz(name, options.seconds, options.failures), options.targets))
    print_table(["Parser", "Inputs", "Edges reached", "Failures"], rows)
    sys.exit(any(row[-1] != "none" for row in rows))


if __name__ == "__main__":
    main()
