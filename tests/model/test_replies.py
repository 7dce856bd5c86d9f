"""Only exactly one valid command gets through."""

from fake_model import Http, completion
from support import LEFT, Case

from mirrorbot.lib import errors
from mirrorbot.plugin import command_schemas
from mirrorbot.robot.moves import MOVES, are_moves

REFUSED = (
    ('{"cmd":"forward","n":', "not valid JSON"),
    ("null", "not a JSON object"),
    ("[]", "not a JSON object"),
    ('[{"cmd":"left"}]', "not a JSON object"),
    ("{}", '"cmd" is missing'),
    ('{"cmd":["left"]}', '"cmd" must be text'),
    ('```json\n{"cmd":"left"}\n```', "fence; try MIRROR_FORMAT"),
    ('<think>{"cmd":"forward","n":3}</think>{"cmd":"left"}', "<think>"),
    ('hm</think>{"cmd":"left"}', "<think>"),
    ('Sure! {"cmd":"left"}', "is text"),
    ('{"cmd":"left"}{"cmd":"right"}', "only one command"),
    ('{"cmd":"forward","n":1,"n":3}', '"n" is repeated'),
    ('{"cmd":"forward"}', '"n" is missing'),
    ('{"cmd":"left","n":1}', '"n" is not allowed'),
    ('{"cmd":"LEFT"}', "not a command"),
    ('{"cmd":"forward","n":NaN}', "NaN"),
    ('{"cmd":"forward","n":1e999}', "too large"),
    ('{"cmd":"forward","n":' + "9" * 5000 + "}", "too large"),
    ('{"cmd":"forward","n":2.0}', "integer"),
    *((f'{{"cmd":"forward","n":{n}}}', f"one of 1, 2, 3, not {n}") for n in ("0", "4", "-1", "2.5", "true", '"2"')),
    ("[" * 100_000, "nested"),
    ("[" * 65 + "]" * 65, "nested"),
    (completion(""), "empty; raise MIRROR_MAX_TOKENS"),
    (completion(None, reasoning_content='{"cmd":"left"}'), "empty"),
    (completion(LEFT, finish="length"), "cut off at its token limit; raise MIRROR_MAX_TOKENS"),
    (completion(None, refusal="I cannot"), "declined"),
    (completion(LEFT, tool_calls=[{"id": "1"}]), "tool call"),
    (Http(200, {"choices": None, "usage": {"total_tokens": 110}}), "empty"),
)


class JsonReplies(Case):
    def test_each_bad_reply_is_refused_logged_and_counted(self):
        self.add_layer("def usage(s, u, tag): s.state['spent'] = s.state.get('spent', 0) + u['total']")
        for count, (reply, cause) in enumerate(REFUSED, 1):
            with self.subTest(cause=cause):
                self.assert_fails(self.try_propose(reply), 3, cause)
                self.assertIn(cause, self.events("refused")[-1]["reason"])
                self.assertEqual((len(self.log()), len(self.model.requests)), (count, count))
                self.assertEqual((self.status()["pending"], self.state()["spent"]), (None, 110 * count))

    def test_white_space_and_key_order_do_not_matter(self):
        self.assertEqual(self.propose('\n {"n": 2,\r\n "cmd": "forward"}\t')["text"], "forward 2")

    def test_a_reply_cannot_write_to_the_terminal_or_forge_a_log_line(self):
        hostile = "\x1b[2J\x9b\u202e\u2028\ud800\u3164\n2026-01-01T00:00:00Z cmd=forward"
        for reply in (hostile, {"cmd": hostile}, {"cmd": "left", hostile: 1}):
            ran = self.try_propose(reply)
            self.assert_fails(ran, 3, "\\u001b")
            self.assertTrue(ran.err.isascii() and ran.err.strip().isprintable())
        self.assertEqual([line.isascii() and line.isprintable() for line in self.log()], [True] * 3)

    def test_are_moves_agrees_with_the_schema(self):
        for name in (*MOVES, "fly", None, []):
            for extra in ({}, {"x": 1}, *({"n": n} for n in (0, 1, 3, 4, True, 1.0, "1", None, []))):
                step = {"cmd": name, **extra}
                try:
                    valid = command_schemas.validate(step, MOVES) is None
                except errors.Refused:
                    valid = False
                self.assertEqual(are_moves([step]), valid, step)
