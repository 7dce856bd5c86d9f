"""A home of format 1 is migrated once, whole or not at all, and its files are kept."""

import json
import shutil
from unittest import mock

from support import ROOT, Case, finish, posix_only, thorough

from mirrorbot.store import locks, migration


class Migrating(Case):
    layers = "all"

    def unpack(self, tag="v0.16.1"):
        shutil.copytree(ROOT / "tests/homes" / tag, self.home, dirs_exist_ok=True)
        self.id = json.loads((self.home / "status.json").read_text())["pending"]["id"]

    def contents(self):
        return {path.relative_to(self.home): path.read_bytes() for path in self.home.rglob("*") if path.is_file()}

    def test_the_originals_are_kept_and_the_copy_has_nothing_pending(self):
        self.unpack()
        before = {str(path): data for path, data in self.contents().items()}
        self.assertEqual(self.status()["pending"]["id"], self.id)
        after = {str(path): data for path, data in self.contents().items()}
        after["state.json"] = (self.home / ".mirror/format-1-state.json").read_bytes()
        self.assertEqual({path: after[path] for path in before}, before)
        self.assertEqual([self.state()[key] for key in ("format", "pending", "position")], [1, None, [0, 2]])

    @posix_only
    @thorough
    def test_a_fault_at_any_write_leaves_the_old_home_or_the_new_one(self):
        self.unpack()
        wanted, found = (self.status(), self.bot().log(last=99)), set()
        for mode in ("kill", "full"):
            for ran in self.at_each_write(mode, self.unpack, "status"):
                self.assertNotIn("Traceback", ran.err)
                is_old = self.state()["pending"] is not None
                found.add(is_old)
                self.assertFalse(is_old and self.database.exists())  # or two versions could each run its item
                self.assertEqual((self.status(), self.bot().log(last=99)), wanted)
                self.assertEqual(self.ok("approve", self.id, "--json").json["position"], [2, 2])
        self.assertEqual(found, {True, False})

    def test_many_processes_at_once_migrate_it_once(self):
        self.unpack()
        racers = [self.spawn("approve", self.id) for _ in range(4)]
        self.assertEqual(sorted(finish(racer).code for racer in racers), [0, 4, 4, 4])
        self.assertEqual(self.pose(), (2, 2, "E"))

    def test_it_waits_for_an_older_version_that_is_running(self):
        self.unpack()
        self.patch(mock.patch.object(migration, "PATIENCE_SECONDS", 0.05))
        with locks.exclusive(str(self.home / ".mirror-state.lock")):
            self.assert_fails(self.cli("status"), 4, "an older Mirror Bot is busy")
        self.assertEqual((self.database.exists(), self.state()["pending"]["id"]), (False, self.id))

    def test_what_an_older_version_writes_to_the_copy_is_not_read_back(self):
        self.unpack()
        self.status()
        self.write("home/state.json", json.dumps({**self.state(), "position": [9, 9]}))
        self.assertIn("changed by an older version or by hand", self.ok("status").err)
        self.assertEqual((self.ok("approve", "--json").json["position"], self.state()["position"]), ([2, 2], [2, 2]))
        self.assertEqual(json.loads((self.home / ".mirror/changed-state.json").read_text())["position"], [9, 9])
        self.assertEqual(self.ok("status").err, "")
