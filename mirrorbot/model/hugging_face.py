"""Fetch an open model's weights from Hugging Face."""

import http.client
import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path

from mirrorbot.lib.errors import BadInput, Failed

REQUIRED_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
OPTIONAL_FILES = ("special_tokens_map.json", "generation_config.json")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def download(url: str, target: Path) -> bool:
    """Fetch a file, or return False if the hub has none. Only a complete file gets its real name."""
    if target.exists():
        return True
    part = target.with_name(target.name + ".part")
    try:
        with urllib.request.urlopen(url, timeout=300) as response, part.open("wb") as file:
            total = response.length or 0
            while chunk := response.read(1 << 20):
                file.write(chunk)
                _show_progress(target.name, file.tell(), total, len(chunk))
            if file.tell() < total:
                raise OSError("the download was cut short")
    except (OSError, http.client.HTTPException) as error:
        part.unlink(missing_ok=True)
        if isinstance(error, urllib.error.HTTPError) and error.code in (401, 403, 404):
            return False
        raise Failed(f"cannot fetch {url}: {error}; run this again to retry") from error
    part.replace(target)
    return True


def _show_progress(name: str, done: int, total: int, just_read: int) -> None:
    if total < 10_000_000:
        return
    bar = f"{name} [{'#' * (30 * done // total):30}] {done / 1e6:.0f}/{total / 1e6:.0f} MB"
    if sys.stderr.isatty():
        print(f"\r{bar}", end="\n" if done == total else "", file=sys.stderr, flush=True)
    elif 4 * done // total > 4 * (done - just_read) // total:
        say(bar)


def url_of(repository: str, name: str) -> str:
    return f"{os.environ.get('HF_ENDPOINT', 'https://huggingface.co').rstrip('/')}/{repository}/resolve/main/{name}"


def fetch_weights(repository: str, folder: Path) -> None:
    def fetch(name: str) -> bool:
        return download(url_of(repository, name), folder / name)

    def require(name: str) -> None:
        if not fetch(name):
            raise BadInput(f"{repository} has no public {name}; --model needs an open model in safetensors form")

    folder.mkdir(parents=True, exist_ok=True)
    for name in REQUIRED_FILES:
        require(name)
    for name in OPTIONAL_FILES:
        fetch(name)
    if not fetch("model.safetensors"):
        index = "model.safetensors.index.json"
        require(index)
        for shard in sorted(set(json.loads((folder / index).read_text())["weight_map"].values())):
            require(Path(shard).name)
