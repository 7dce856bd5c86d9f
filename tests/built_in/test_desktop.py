"""The desktop, as far as it needs no screen. tests/live has the rest."""

import json
import os
import random
import struct
import zlib
from unittest import mock

from folder_support import FolderCase
from support import Case

from bot import ALL_LAYERS
from layers.desktop.display import key_named
from layers.desktop.pictures import SCREEN, Box, Picture
from mirrorbot import Refused


class SettingUp(FolderCase):
    layers = "all"

    def test_it_changes_no_request_until_it_is_switched_on(self):
        without = self.bot(env={**os.environ, "MIRROR_LAYERS": ",".join(ALL_LAYERS[: ALL_LAYERS.index("desktop")])})
        self.assertEqual(self.bot().request(), without.request())
        self.assertNotIn("desktop", json.dumps(without.request()))

    def test_a_missing_program_gets_the_install_line(self):
        self.patch(mock.patch("layers.desktop.setup._NEEDED", ("Xabsent",)))
        os.environ["MIRROR_DESKTOP"] = "on"
        ran = self.try_propose({"cmd": "desktop.screenshot"})
        self.assertRegex(ran.err, "there is no desktop: the desktop needs Xabsent; `apt install xvfb")
        self.assertEqual(ran.code, 3)
        self.assertRegex(self.cli("doctor").out, "desktop needs Xabsent")


class Keys(Case):
    def test_the_usual_names_of_keys_are_translated(self):
        named = {"Enter": "Return", "Control+S": "ctrl+0x73", "ctrl++": "ctrl+0x2b", "A": "0x41", "f5": "F5"}
        named.update({"Shift+ArrowUp": "shift+Up", "Page_Down": "Page_Down", "PageDown": "Page_Down", " ": "0x20"})
        self.assertEqual({name: key_named(name) for name in named}, named)

    def test_what_is_not_a_key_never_reaches_xdotool(self):
        for name in ("exec", "a b", "--help", "Meta+a", "+a", "ctrl+", "\u00e9", "ctrl+Return exec sh"):
            self.assertRaisesRegex(Refused, "there is no key", key_named, name)


class Pictures(Case):
    def setUp(self):
        super().setUp()
        self.screen = Picture.of_the_screen(random.Random(1).randbytes(4 * SCREEN.width * SCREEN.height))

    def test_a_part_stays_on_the_screen_and_its_png_has_its_pixels(self):
        self.assertEqual(Picture.of_the_screen(b"bgrx").rgb, b"rgb")
        part = self.screen.cut(SCREEN.around(1279, 799, 2, 2))
        self.assertEqual(part.box, Box(1278, 798, 2, 2))
        png, above = part.png(), self.screen.rgb[: -3 * SCREEN.width]
        self.assertEqual(struct.unpack(">II", png[16:24]), (2, 2))
        self.assertEqual(zlib.decompress(png[41:-16]), b"\0" + above[-6:] + b"\0" + self.screen.rgb[-6:])

    def test_two_pictures_look_alike_only_if_they_differ_by_a_caret_at_most(self):
        part = self.screen.cut(Box(10, 10, 40, 20))

        def changed_at(*points):
            rgb = bytearray(part.rgb)
            for x, y in points:
                rgb[3 * (40 * y + x)] ^= 1
            return part._replace(rgb=bytes(rgb))

        self.assertTrue(part.looks_like(changed_at(*((x, y) for x in (5, 6) for y in range(18)))))
        self.assertFalse(part.looks_like(changed_at((5, 5), (8, 5))))
        self.assertFalse(part.looks_like(part.ringed(10, 10)))


class TakenOver(FolderCase):
    layers = "all"

    def test_no_call_of_a_flow_runs_if_a_later_one_is_blocked(self):
        calls = [{"cmd": "left"}, {"cmd": "file.write", "path": "a", "text": ""}]
        self.write("home/flows/job.json", json.dumps({"format": 1, "calls": calls}))
        os.environ["MIRROR_ROBOT"] = "on"
        self.ok("flow", "run", "job", "--execute")
        self.patch(mock.patch("layers.desktop.screen", return_value=mock.Mock(is_taken=True)))
        self.assert_fails(self.cli("approve"), 4, "you have the desktop")
