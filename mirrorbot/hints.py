"""What Mirror Bot uses of `typing`, without importing it: that alone would be a fifth of the time that `approve` adds.

A type checker sees the real names. At run time they are the least that makes the same code work.
"""

TYPE_CHECKING = False

if TYPE_CHECKING:
    from threading import Event
    from typing import Any, NamedTuple, Protocol, TextIO, TypeVar, cast
else:
    from operator import itemgetter

    Any = Event = Protocol = TextIO = object

    def TypeVar(name, bound=object):
        return bound

    def cast(kind, value):
        return value

    class _SignatureOnDemand:
        def __get__(self, _, cls):
            from collections import namedtuple
            from inspect import signature

            return signature(namedtuple(cls.__name__, cls._fields, defaults=cls._field_defaults.values()))

    class _Record(tuple):
        """What `collections.namedtuple` makes. That compiles code for each class, which is a twentieth of `approve`."""

        __slots__ = ()
        __signature__ = _SignatureOnDemand()

        def __new__(cls, /, *given, **named):
            if not named and len(given) == len(cls._fields):
                return tuple.__new__(cls, given)
            rest = cls._fields[len(given) :]
            try:
                values = [named.pop(name) if name in named else cls._field_defaults[name] for name in rest]
            except KeyError as missing:
                raise TypeError(f"{cls.__name__}() is missing the argument {missing}") from None
            if named or len(given) > len(cls._fields):
                extra = f"an unexpected keyword argument {min(named)!r}" if named else "too many arguments"
                raise TypeError(f"{cls.__name__}() got {extra}; it takes {', '.join(cls._fields)}")
            return tuple.__new__(cls, (*given, *values))

        @classmethod
        def _make(cls, values):
            return _Record.__new__(cls, *values)  # a subclass's own __new__ may take other arguments

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def _replace(self, /, **changes):
            return _Record.__new__(type(self), **{**self._asdict(), **changes})

        __replace__ = _replace

        def __getnewargs__(self):
            return tuple(self)

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"

    class _MakesNamedTuples(type):
        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, bases, body)
            # From Python 3.14, annotations are known only once there is a class.
            fields = tuple(body.get("__annotations__") or type(name, (), body).__annotations__)
            defaults = {field: body[field] for field in fields if field in body}
            getters = {field: property(itemgetter(at)) for at, field in enumerate(fields)}
            about = {"__slots__": (), "_fields": fields, "__match_args__": fields, "_field_defaults": defaults}
            return type(name, (_Record,), {**body, **getters, **about})

    class NamedTuple(metaclass=_MakesNamedTuples):
        pass


__all__ = ("TYPE_CHECKING", "Any", "Event", "NamedTuple", "Protocol", "TextIO", "TypeVar", "cast")
