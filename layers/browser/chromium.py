"""The Chromium process and its profile."""

import json
import os
import shutil
from contextlib import ExitStack, suppress

from .pipe import Gone, Pipe, Rejected
from .setup import Setup
from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.lib.child import Child
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.signals import uninterrupted
from mirrorbot.store import files, locks

PROFILE = "browser-profile"
TRANSFERS = "mirror-transfers"  # in the profile: files on their way to or from a site
SECONDS_TO_ANSWER, SECONDS_TO_CLOSE = 30, 2
# Chromium reads descriptor 3 and writes 4, and `subprocess` can only set up 0, 1 and 2.
_ON_3_AND_4 = ("/bin/sh", "-c", 'exec "$0" "$@" 3<&0 4>&1 </dev/null >&2')
_FLAGS = (
    *("--remote-debugging-pipe", "--no-startup-window", "--no-first-run", "--no-default-browser-check"),
    # Make no requests of its own.
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    *("--disable-extensions", "--disable-breakpad", "--disable-field-trial-config"),
    # No keyring asks for a password, and a covered window does not fall asleep.
    *("--password-store=basic", "--use-mock-keychain"),
    *("--disable-background-timer-throttling", "--disable-backgrounding-occluded-windows"),
    # Going back must load the page, so that the load can be awaited. Opening 200 pages in 10 s must not be throttled.
    *("--disable-back-forward-cache", "--disable-ipc-flooding-protection", "--window-size=1280,940"),
)


class InUse(Failed):
    """Another process has this profile open."""


class Chromium:
    def __init__(self, setup: Setup, settings: Settings, profile: str) -> None:
        self._cookie_file = os.path.join(profile, "mirror-session-cookies.json")
        self._is_closing = False
        with ExitStack() as undo:
            _prepare(profile)
            undo.enter_context(locks.exclusive(os.path.join(profile, "mirror.lock"), _raise_in_use))
            # A page may repeat a password, and the cache would keep that page.
            undo.callback(shutil.rmtree, os.path.join(profile, "Default", "Cache"), ignore_errors=True)
            files.remove(transfers := os.path.join(profile, TRANSFERS))  # after a crash
            undo.callback(shutil.rmtree, transfers, ignore_errors=True)
            command = [*_ON_3_AND_4, setup.program, *_FLAGS, f"--user-data-dir={profile}"]
            if not setup.is_headed:
                command += ["--headless", "--disable-gpu"]
            if os.geteuid() == 0:  # Chromium refuses to start as root with its sandbox
                command.append("--no-sandbox")
            with uninterrupted():
                child = Child(command, settings.for_a_child())
                undo.callback(lambda: child.close(SECONDS_TO_CLOSE if self._is_closing else 0))
            self.pipe = Pipe(child, 3 * setup.timeout)
            try:
                self.pipe.call("Browser.getVersion", "", SECONDS_TO_ANSWER)
                self._restore_cookies()
            except Gone as error:
                raise Failed(escape(f"{setup.program} did not start: {error}{child.error_line()}")) from error
            self._undo = undo.pop_all()

    def close(self, politely: bool = True) -> None:
        """With `politely`, save the cookies first. Otherwise end the process at once, so that it does nothing more."""
        with self._undo, suppress(Gone, Rejected, Failed):
            if politely:
                self._save_cookies()
                self._is_closing = True
                self.pipe.send("Browser.close")

    def _save_cookies(self) -> None:
        """Save the session cookies, which Chromium drops on exit. Many logins would otherwise end with each command."""
        cookies = self.pipe.call("Storage.getCookies", "", SECONDS_TO_CLOSE)["cookies"]
        files.save_record(self._cookie_file, {"cookies": [each for each in cookies if each["session"]]})

    def _restore_cookies(self) -> None:
        with suppress(Failed, Rejected, LookupError, TypeError):  # at worst, the person logs in again
            saved = files.load_record(self._cookie_file) or {"cookies": []}
            self.pipe.call("Storage.setCookies", cookies=[_to_set(cookie) for cookie in saved["cookies"]])


def _to_set(cookie: Json) -> Json:
    return {key: value for key, value in cookie.items() if key not in ("expires", "size", "session")}


def _prepare(profile: str) -> None:
    """Create the profile, with autofill off. It holds logins, so it is kept from other users and from git."""
    preferences = {"credentials_enable_service": False, "autofill": {"profile_enabled": False, "enabled": False}}
    files.make_own_folder(profile)
    files.make_folder(os.path.join(profile, "Default"))
    try:
        with suppress(FileExistsError), open(os.path.join(profile, "Default", "Preferences"), "x") as file:
            file.write(json.dumps(preferences))
    except OSError as error:
        raise files.cannot_write(profile, error) from error


def _raise_in_use() -> None:
    raise InUse("another process, such as `serve` or `drive`, has this home's browser open; approve it there")
