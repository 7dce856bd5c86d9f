"""One robot for a whole team.

While an agent moves it, the pose is in that agent's state, where it is saved in one write with the move. robot.json
names that mover, and between moves holds the pose itself. Until there is such a file, the robot is the main home's.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from mirrorbot.gate.items import Item
from mirrorbot.lib.errors import Failed, GateClosed, MirrorError
from mirrorbot.lib.settings import MAIN, Settings
from mirrorbot.lib.types import Json
from mirrorbot.store import agents, files, ids, state
from mirrorbot.store.store import Store

TURN = "mirror.robot_turn"  # in a state: matches robot.json once the mover has saved anything


class SharedRobot:
    def __init__(self, settings: Settings, keys_of_layers: Sequence[str]) -> None:
        self._home, self._me, self._keys = settings.team_home, settings.agent, ("position", "heading", *keys_of_layers)
        self._path = agents.path(self._home, "robot.json")

    def part_of(self, saved: Json) -> Json:
        return {key: saved[key] for key in self._keys if key in saved}

    def put_into(self, own: Json) -> Json:
        with suppress(MirrorError):  # other work goes on; a move is refused, with the cause
            return {**own, **self._as_it_stands(self._record(), own)}
        return own

    @contextmanager
    def held(self, own: Json, is_a_new_run: bool = False) -> Iterator[Json]:
        """Become the mover. Yields what must now be in our state.

        Nobody waits for a turn: a halt meanwhile would be meant for the waiting move too, and could not reach it.
        """
        with agents.turn_at(self._home, "robot", _give_up):
            turn, robot = ids.new(), self.part_of(own)
            try:
                robot = self._taken_over(own)
            except Failed:  # a damaged file, which a new run has no need of
                if not is_a_new_run:
                    raise
            record: Json = {"mover": self._me, "turn": turn, "robot": robot}
            files.save_record(self._path, record)
            try:
                yield {**record["robot"], TURN: turn}
            finally:
                with suppress(MirrorError):  # it then stays ours, which loses nothing
                    self._hand_back(record)

    def hand_back(self) -> None:
        """Before our home is removed. After a crash it may be the only one that knows where the robot is."""
        if self._record()["mover"] == self._me:
            with agents.turn_at(self._home, "robot", _give_up):
                self._hand_back(self._record())

    def _taken_over(self, own: Json) -> Json:
        record = self._record()
        if record["mover"] not in (None, self._me) and (doubt := self._move_in_doubt(record["mover"])):
            raise GateClosed(f"where the robot is depends on {doubt} of {record['mover']}; resolve that first")
        return self._as_it_stands(record, own)

    def _hand_back(self, record: Json) -> None:
        if record["mover"] == self._me and not self._move_in_doubt(self._me):
            robot = self._as_it_stands(record, self._store_of(self._me).outline())
            files.save_record(self._path, {"mover": None, "turn": None, "robot": robot})

    def _as_it_stands(self, record: Json, own: Json) -> Json:
        if record["mover"] is not None:
            movers = own if record["mover"] == self._me else self._store_of(record["mover"]).outline()
            # A mover that has not saved this turn's mark has not moved, and the pose in its state is an old one.
            has_saved = record["turn"] is None or record["turn"] == movers.get(TURN)
            if has_saved:
                return self.part_of(movers)
        return dict(record["robot"])

    def _move_in_doubt(self, mover: str) -> str | None:
        started = self._store_of(mover).load()["started"]
        return str(started["item"]["id"]) if started and Item.of(started["item"]).may_move else None

    def _record(self) -> Json:
        record = files.load_record(self._path) or {"mover": MAIN, "turn": None, "robot": {}}
        is_whole = {"mover", "turn"} <= record.keys() and isinstance(record.get("robot"), dict)
        if (
            not is_whole
            or not isinstance(record["mover"], str | None)
            or state.bad_key(state.initial() | record["robot"])
        ):
            raise files.damaged(self._path, "a key is missing or impossible")
        return record

    def _store_of(self, name: str) -> Store:
        return Store(agents.home_of(self._home, name))


def _give_up() -> None:
    raise GateClosed("another agent is moving the robot; try again once that has ended")
