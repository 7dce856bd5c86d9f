"""The schemas of MCP tools: a valid call is never refused, and hundreds of tools fit the prompt."""

import json
from unittest import mock

from support import Case

from built_in.test_tools import ToolsCase

from layers.tools import schemas, signatures
from mirrorbot.lib import errors, schema


def problem(value, rules, **more):
    return schema.problem({"a": value}, schemas.checkable({"properties": {"a": rules}, **more}), is_foreign=True)


class Checking(Case):
    def test_a_rule_that_validators_read_differently_is_left_to_the_server(self):
        node = {"properties": {"next": {"$ref": "#/$defs/node"}}}
        for value, rules in (
            ("\u00e9", {"pattern": r"^\p{L}+$"}),
            ("ab", {"pattern": r"^(?<first>a)b$"}),
            ("\n", {"pattern": "^[^]$"}),
            ("\u00e9", {"pattern": r"^\W$"}),
            ("\U0001f600", {"pattern": "^..$"}),
            ("a{,2}", {"pattern": "^a{,2}$"}),
            ("x", {"pattern": "("}),
            ("\u00e9", {"not": {"pattern": r"\w"}}),
            (2.0, {"type": "integer"}),
            (None, {"type": "string", "nullable": True}),
            (1, {"type": "file", "minimum": "5", "exclusiveMinimum": True, "required": True}),
            ({"x-1": 1}, {"properties": {"b": {}}, "patternProperties": {"^x-": {}}, "additionalProperties": False}),
            ({"b": 1, "c": 2}, {"allOf": [{"properties": {"b": {}}}, {"properties": {"c": {}}}]}),
            ({"b": 1, "c": 2}, {"properties": {"b": {}}, "anyOf": [{"properties": {"c": {}}}]}),
            ({"b": 1, "c": 2}, {"properties": {"b": {}}, "if": {}, "then": {"properties": {"c": {}}}}),
            ({"b": 1, "c": 2}, {"properties": {"b": {}}, "additionalProperties": True}),
            ({"b": 1, "c": 2}, {"anyOf": [{"properties": {"b": {}}}, {"properties": {"c": {}}}]}),
            ({"b": 1, "c": 2}, {"properties": {"b": {}}, "required": ["c"]}),
            ({"b": {"c": 1, "d": 1}}, {"allOf": [{"properties": {"b": {"properties": {key: {}}}}} for key in "cd"]}),
            ("A", {"oneOf": [{"pattern": r"\p{Lu}"}, {"pattern": r"\p{Ll}"}]}),
            ({"next": {"next": {"next": {}}}}, {"$ref": "#/$defs/node"}),
            ({"any": 1}, {"$ref": "https://example.invalid/a"}),
            ({"any": 1}, {"type": "object"}),
        ):
            self.assertIsNone(problem(value, rules, **{"$defs": {"node": node}}), rules)

    def test_the_rest_is_still_checked(self):
        for value, rules, words in (
            ("b", {"pattern": r"^\d+$"}, "must match"),
            ("\u00e9", {"pattern": "^[a-z]+$"}, "must match"),
            (2.5, {"type": "integer"}, "of type integer"),
            ("x", {"not": {"const": "x"}}, "may not be"),
            ({"c": 1}, {"properties": {"b": {}}}, "not allowed"),
            ({"c": 1}, {"anyOf": [{"properties": {"b": {}}}, {"type": "null"}]}, "not allowed"),
            ({"b": "x"}, {"properties": {"b": {"type": "integer"}}, "patternProperties": {}}, "of type integer"),
        ):
            self.assertIn(words, problem(value, rules))

    def test_keywords_may_be_argument_names_and_descriptions_reach_the_prompt(self):
        members = {"title": {"const": "v2"}, "if": {"type": "integer", "default": 1, "description": "in\ncents"}}
        line = signatures.lines({"t": {"inputSchema": {"properties": members}}})["t"]
        self.assertEqual(line, 't(title?: "v2", if?: integer) [if: in cents, default 1]')


class HundredsOfTools(ToolsCase):
    def test_the_request_is_bounded_and_calls_are_checked_all_the_same(self):
        members = {f"argument_{n}": {"type": "string", "description": "words " * 60} for n in range(8)}
        tools = [
            {"name": f"tool_{n}", "description": "Does it. " * 99, "inputSchema": {"properties": members}}
            for n in range(500)
        ]
        self.write("outside/tools.json", json.dumps(tools))
        self.configure(allow=[*(tool["name"] for tool in tools), *(f"tol_{n}" for n in range(500))])
        warnings = []
        bot = self.bot(warn=warnings.append)
        guess = self.patch(mock.patch("difflib.get_close_matches", return_value=[]))
        request = bot.request()
        self.assertLess(len(request["messages"][0]["content"]), signatures.ALL_LINES + 2000)
        self.assertLess(len(json.dumps(request["response_format"])), 25_000)
        self.assertEqual(request["messages"][0]["content"].count("\nfs.tool_"), 500)
        # Only five of the 500 misspelt names get a warning and a suggestion each, since suggestions are slow.
        self.assertEqual((len(warnings), guess.call_count), (6, 5))
        self.assertRaisesRegex(errors.Refused, "not allowed", bot.offer, {"cmd": "fs.tool_7", "args": {"other": ""}})
        self.assertRaisesRegex(errors.Refused, "is not a command$", bot.offer, {"cmd": "fs.tol_7", "args": {}})
