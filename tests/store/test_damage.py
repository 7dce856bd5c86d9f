"""A home whose files are damaged, edited by hand or not writable."""

import json
import os

from support import LEFT, Case, forward, posix_only


class DamagedFiles(Case):
    def test_a_bad_state_is_named_and_left_alone(self):
        pose = '"position":[0,0],"heading":"N"'
        for content, cause in (
            ('{"format":1,"posi', "line 1"),
            ("", "damaged"),
            ("[]", 'no "format"'),
            (f"{{{pose}}}", 'no "format"'),
            ('{"format":2}', "newer"),
            ('{"format":true}', "damaged"),
            ('{"format":1}', '"position"'),
            ('{"format":1,"position":[0,0],"heading":[]}', '"heading"'),
            (f'{{"format":1,{pose},"pending":{{"id":"a"}}}}', '"pending"'),
        ):
            (self.home / "state.json").write_text(content)
            for verb in ("status", "propose", "approve", "deny", "reset"):
                self.assert_fails(self.cli(verb), 1, "state.json", cause)
            self.assertEqual((self.home / "state.json").read_text(), content)

    def test_a_pending_command_edited_out_of_range_does_not_run(self):
        self.propose(forward(3))
        self.change_the_database("UPDATE events SET bulk = json_set(bulk, '$.record.command.n', 99)")
        self.assertEqual((self.cli("approve").code, self.state()["position"]), (1, [0, 0]))

    def test_unknown_keys_survive_in_a_file_saved_on_windows(self):
        text = json.dumps({"format": 1, "position": [4, -2], "heading": "S", "later": {"a": [1]}}, indent=1)
        (self.home / "state.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        self.do(forward())
        self.assertEqual((self.pose(), self.state()["later"]), ((4, -3, "S"), {"a": [1]}))

    def test_a_rotated_or_edited_log_gets_no_line_twice(self):
        self.ok("reset")
        (self.home / "driver.log").unlink()
        self.propose(LEFT)
        with open(self.home / "driver.log", "a") as log:
            log.write("my note")
        self.ok("deny")
        self.assertRegex("\n".join(self.log()), "^.*event=proposed.*\nmy note\n.*event=denied.*$")

    def test_an_unwritable_log_stops_the_move(self):
        self.propose(forward())
        log = self.home / "driver.log"
        log.unlink()
        log.mkdir()
        self.assert_fails(self.cli("approve"), 1, "cannot write", "driver.log")
        self.assertEqual((self.pose(), self.status()["pending"]["text"]), ((0, 0, "N"), "forward 1"))

    @posix_only
    def test_a_read_only_home(self):
        self.propose(forward())
        before = self.files()
        self.folder.chmod(0o755)
        for folder in (self.home, self.database.parent):
            folder.chmod(0o555)
            self.addCleanup(folder.chmod, 0o755)
        self.database.chmod(0o444)
        if os.geteuid() == 0:  # root ignores permissions
            self.cli("approve", "none")
            for path in self.home.rglob("*"):
                os.chown(path, 65534, -1)
            os.seteuid(65534)
            self.addCleanup(os.seteuid, 0)
        self.assert_fails(self.cli("approve"), 1, "cannot write", "check the rights")
        self.assertEqual((self.pose(), self.files()), ((0, 0, "N"), before))


class DamagedDatabase(Case):
    def test_a_damaged_or_newer_database_is_named_and_left_alone(self):
        self.ok("reset")
        whole = self.database.read_bytes()
        newer = whole[:60] + (99).to_bytes(4, "big") + whole[64:]  # the header's user_version
        for content, cause in ((b"", "damaged"), (b"{" * 200, "damaged"), (whole[:5000], "damaged"), (newer, "newer")):
            self.database.write_bytes(content)
            for verb in ("status", "propose", "approve", "reset"):
                self.assert_fails(self.cli(verb), 1, "mirror.db", cause)
            self.assertEqual(self.database.read_bytes(), content)
