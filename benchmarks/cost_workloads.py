"""Two workloads for the cost optimizer, with prompts as short as a developer would write them.

The inputs are generated from phrases, with a fixed seed.
"""

import itertools
import random

from mirrorbot import Json

INPUTS = 115
ROUTING = "Route this message from a shop's customer to one team: billing, shipping, returns or account."
TEAM = {"team": {"type": "string", "enum": ["billing", "shipping", "returns", "account"]}}
THINGS = ("kettle", "backpack", "desk lamp", "keyboard", "tent", "blender", "jacket", "router")
TICKETS = (
    "I was charged twice for the {}",
    "Can you send me an invoice for the {}, with my company's name on it?",
    "My card was declined when I tried to pay for the {}",
    "The discount code was not taken off the price of the {}",
    "Where is my {}? It has been two weeks",
    "Tracking says the {} was delivered, but nothing is here",
    "Please send the {} to my office instead",
    "How soon can the {} get to Norway?",
    "The {} is the wrong colour, and I want to send it back",
    "How do I exchange the {} for another one?",
    "The {} arrived broken. Do I pay the postage to return it?",
    "You have had the {} back for a week, and there is still no refund",
    "I forgot my password, so I cannot order the {}",
    "Someone else logged in as me and ordered a {}",
    "Since I bought the {} you mail me every day. Delete my data",
    "I changed my email address, and now the {} is missing from my orders",
)
EXTRACTION = (
    "Extract the person's name, age and city from the text, as JSON. Copy the name and city as they are written."
)
PERSON = {"name": {"type": "string"}, "age": {"type": "integer"}, "city": {"type": "string"}}
NAMES = ("Amara", "Bruno", "Chen", "Dagny", "Elif", "Farid", "Greta", "Hiro", "Ines", "Jonas")
CITIES = ("Lisbon", "Nairobi", "Osaka", "Quito", "Tallinn", "Perth")
BIOGRAPHIES = (
    "{name} is {age} years old and lives in {city}",
    "Meet {name}, aged {age}, from {city}",
    "{name} ({age}) has just moved to {city}",
    "After 12 years abroad, {name} is back in {city} at {age}",
)


def _request(prompt: str, text: str, name: str, fields: Json) -> Json:
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    return {
        "temperature": 0,
        "messages": [{"role": "system", "content": prompt}, {"role": "user", "content": text}],
        "max_tokens": 64,
        "response_format": {"type": "json_schema", "json_schema": {"name": name, "schema": schema}},
    }


def labels() -> list[Json]:
    every = [ticket.format(thing) for ticket, thing in itertools.product(TICKETS, THINGS)]
    return [_request(ROUTING, text, "route", TEAM) for text in random.Random(1).sample(every, INPUTS)]


def extraction() -> list[Json]:
    every = [
        biography.format(name=name, age=age, city=city)
        for biography, name, age, city in itertools.product(BIOGRAPHIES, NAMES, range(18, 81), CITIES)
    ]
    return [_request(EXTRACTION, text, "person", PERSON) for text in random.Random(2).sample(every, INPUTS)]
