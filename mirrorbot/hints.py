"""What Mirror Bot uses of `typing`, without importing it: that alone would be a fifth of the time that `approve` adds.

A type checker sees the real names. At run time they are the least that makes the same code work.
"""

TYPE_CHECKING = False

if TYPE_CHECKING:
    from typing import Any, NamedTuple, Protocol, TextIO, TypeVar, cast
else:
    from collections import namedtuple

    Any = Protocol = TextIO = object

    def TypeVar(name, bound=object):
        return bound

    def cast(kind, value):
        return value

    class _MakesNamedTuples(type):
        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, bases, body)
            declared = type(name, (), body)
            fields = list(declared.__annotations__)
            defaults = [body.pop(field) for field in fields if field in body]
            return type(name, (namedtuple(name, fields, defaults=defaults),), {**body, "__slots__": ()})

    class NamedTuple(metaclass=_MakesNamedTuples):
        pass


__all__ = ("TYPE_CHECKING", "Any", "NamedTuple", "Protocol", "TextIO", "TypeVar", "cast")
