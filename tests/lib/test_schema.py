"""Checking a value against a JSON Schema."""

from support import Case

from mirrorbot.lib import schema


class Schemas(Case):
    def test_keywords(self):
        for rules, good, bad in (
            ({"type": ["string", "null"]}, None, 1),
            ({"type": "number"}, 1, True),
            ({"const": [1]}, [1], [True]),
            ({"minimum": 1, "maximum": 2}, 2, 3),
            ({"exclusiveMinimum": 1}, 2, 1),
            ({"exclusiveMaximum": 1}, 0, 1),
            ({"multipleOf": 0.1}, 0.3, 0.35),
            ({"minLength": 2}, "ab", "a"),
            ({"pattern": "^a"}, "ab", "ba"),
            ({"maxItems": 1}, [1], [1, 2]),
            ({"uniqueItems": True}, [1, True], [1, 1]),
            ({"uniqueItems": True}, [1, 1.5], [1, 1.0]),
            ({"uniqueItems": True}, [{"a": 1}, {"a": "1"}], [{"a": 1}, {"a": 1.0}]),
            ({"prefixItems": [{"type": "string"}], "items": False}, ["a"], ["a", 1]),
            ({"items": [{"type": "string"}]}, ["a", 1], [1]),
            ({"propertyNames": {"maxLength": 1}}, {"a": 1}, {"ab": 1}),
            ({"additionalProperties": {"type": "integer"}}, {"a": 1}, {"a": "1"}),
            ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, 1.5, 1),
            ({"allOf": [{"minimum": 1}, {"not": {"const": 2}}]}, 1, 2),
            ({"$defs": {"a": {"type": "string"}}, "items": {"$ref": "#/$defs/a"}}, ["a"], [1]),
        ):
            with self.subTest(rules=rules):
                self.assertIsNone(schema.problem(good, rules))
                self.assertIsNotNone(schema.problem(bad, rules))

    def test_endless_and_remote_references_never_pass(self):
        self.assertIn("too complex", schema.problem(1, {"$ref": "#"}))
        self.assertIn("not allowed", schema.problem(1, {"$ref": f"{self.model.url}/schema"}))
        self.assertEqual(self.model.gets, [])

    def test_a_pattern_that_backtracks_without_end_is_given_up(self):
        rules = {"type": "string", "pattern": "^([A-Za-z0-9]+ ?)+$"}
        sentence = "This is quite a long sentence that goes on for a while and then ends with a full stop"
        self.assertIsNone(schema.problem([sentence] * 500, {"items": rules}))
        self.assertIn("must match", schema.problem("No.", rules))
        self.assertIn("takes too long", schema.problem(f"{sentence}.", {"not": rules}))
