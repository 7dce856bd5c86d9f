"""A handle on one node of a page. It dies with its document, so it can never come to mean another node."""

from pathlib import Path
from typing import Any, NamedTuple

from .pipe import Pipe, Rejected
from .tabs import GROUP, Frame, world_in
from mirrorbot import Json

_TASKS = Path(__file__).with_name("elements.js").read_text(encoding="utf-8")


class Element(NamedTuple):
    pipe: Pipe
    frame: Frame
    handle: str

    @classmethod
    def document(cls, pipe: Pipe, frame: Frame) -> "Element":
        world = world_in(pipe, frame)
        found = pipe.call("Runtime.evaluate", frame.session, expression="document", contextId=world, objectGroup=GROUP)
        return cls(pipe, frame, found["result"]["objectId"])

    @classmethod
    def numbered(cls, pipe: Pipe, frame: Frame, node: int) -> "Element":
        where = {"backendNodeId": node, "executionContextId": world_in(pipe, frame), "objectGroup": GROUP}
        return cls(pipe, frame, pipe.call("DOM.resolveNode", frame.session, **where)["object"]["objectId"])

    def ask(self, task: str, *arguments: object) -> Any:
        """Run one of the tasks in elements.js, and return its value."""
        return self._run(task, arguments, returnByValue=True).get("value")

    def find(self, task: str, *arguments: object) -> "Element | None":
        """Run a task that returns an element or null."""
        handle = self._run(task, arguments, objectGroup=GROUP).get("objectId")
        return self._replace(handle=handle) if handle else None

    def find_all(self, task: str, *arguments: object) -> list["Element"]:
        """Run a task that returns a list of elements."""
        listed = self._run(task, arguments, objectGroup=GROUP)["objectId"]
        members = self.pipe.call("Runtime.getProperties", self.frame.session, objectId=listed, ownProperties=True)
        return [self._replace(handle=each["value"]["objectId"]) for each in members["result"] if each["name"].isdigit()]

    def number(self) -> int:
        """Return Chromium's ID for the node. Unlike a handle, it is the same however the node was found."""
        described = self.pipe.call("DOM.describeNode", self.frame.session, objectId=self.handle)
        return int(described["node"]["backendNodeId"])

    def spoken_name(self) -> str:
        asked = {"objectId": self.handle, "fetchRelatives": False}
        nodes = self.pipe.call("Accessibility.getPartialAXTree", self.frame.session, **asked)["nodes"]
        return str(nodes[0].get("name", {}).get("value", "")) if nodes else ""

    def aim(self) -> Json:
        """Return the `x` and `y` in the window at which a click reaches the element, or the `problem`."""
        point = self._aim("nearest")
        return self._aim("center") if "problem" in point else point  # at an edge it may be under a fixed bar

    def _aim(self, scrolled_to: str) -> Json:
        point, frame = self.ask("aim", scrolled_to), self.frame
        while frame.parent and "problem" not in point:
            owner = self.pipe.call("DOM.getFrameOwner", frame.parent.session, frameId=frame.id)["backendNodeId"]
            iframe = Element.numbered(self.pipe, frame.parent, owner)
            if frame.session != frame.parent.session:  # clicks are routed between processes by what was last drawn
                iframe.ask("drawn")
            point, frame = iframe.ask("outwards", point), frame.parent
        return dict(point)

    def _run(self, task: str, arguments: tuple[object, ...], **options: object) -> Json:
        answer = self.pipe.call(
            "Runtime.callFunctionOn",
            self.frame.session,
            objectId=self.handle,
            functionDeclaration=_TASKS,
            arguments=[
                {"objectId": each.handle} if isinstance(each, Element) else {"value": each}
                for each in (task, *arguments)
            ],
            awaitPromise=True,
            **options,
        )
        if "exceptionDetails" in answer:
            raise Rejected(str(answer["result"].get("description")).partition("\n")[0])
        return dict(answer["result"])
