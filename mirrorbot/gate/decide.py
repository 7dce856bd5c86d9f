"""Carry out the decisions that run nothing: deny an item, resolve an unknown outcome, or start a new run."""

from mirrorbot.gate import locking, rechecks
from mirrorbot.gate.approval import Overtaken, run_hooks_after_a_call, run_hooks_after_the_item
from mirrorbot.gate.context import Context
from mirrorbot.gate.next_item import NextItem
from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.plugin import wording
from mirrorbot.store.records import (
    DENIED,
    KEPT,
    UNKNOWN,
    Item,
    Kind,
)
from mirrorbot.store.transaction import Transaction


def deny(s: Context, item: Item, reason: str | None, signature: Json) -> str:
    def discard(tx: Transaction) -> None:
        if not tx.discard(item, DENIED, reason, **signature, told="\n".join(s.told)):
            raise Overtaken(f"{item.id} was decided or withdrawn meanwhile")

    s.item, s.caller = item.record, item.origin.caller
    s.on_commit(discard)
    s.call("after_deny", item.command, reason)
    s.commit()
    return "\n".join([f"denied {item.id}: {item.headline}", *s.told_with_remedies()])


def resolve(s: Context, item: Item, outcome: str, at: object) -> str:
    """Settle an unknown outcome as the person reports it. The unit in doubt ran or did not; the rest is dropped."""
    if at or s.world.may_move(item):
        s.world.reserve()
    call = item.calls[item.mark.get("call", 1) - 1]
    result, before = s.world.settle(call, item.mark, outcome == "ran", at)
    in_doubt = [number for number, each in enumerate(item.results, 1) if each.outcome == UNKNOWN]
    item.results = s.results = [result if each.outcome == UNKNOWN else each for each in item.results]
    what, next_item = item.mark.get("where") or call.name, NextItem(s, item)
    item.ending = {
        "remark": f"No result came back; the person found that {what} {outcome.replace('not-ran', 'did not run')}.",
        "pose": str(s.pose) if any(each.steps for each in item.calls) else None,
    }

    def save(tx: Transaction) -> None:
        if not tx.mark(item.id, item.mark):
            raise Overtaken(f"the outcome of {item.id} is known by now")
        line = {"cmd": item.command["cmd"], "event": "resolved", "id": item.id, "outcome": outcome}
        data = {"resolved": outcome, **s.signature()}
        for number in in_doubt:
            tx.add_result(item, number, result)
        tx.add_event(Kind.RESOLVED, item.agent, data, item=item.id, line={**line, **s.world.log_fields()})
        tx.finish(item, item.decision.get("at", item.at) if item.owner and outcome == "ran" else None)
        next_item.save(tx)

    s.on_commit(save)
    where = ""
    if result.output:
        where = f": {result.output}"
    elif s.robot and not item.owner:
        where = f", now at {s.pose}"
    tally = f"; {wording.tally([each.outcome for each in item.results])}" if item.is_batch else ""
    text = f"resolved {item.id} as {outcome}{where}{tally}"
    s.approved, s.outcome, s.went_outside, s.caller = item, outcome, True, item.origin.caller
    s.checkpoint()
    try:
        s.item, s.in_batch = rechecks.as_hooks_see(item, call), item.is_batch
        run_hooks_after_a_call(s, call, before)
        s.item, s.in_batch = item.record, False
        if not item.owner:  # an owner has ended by now, so nobody could run its follow-up item
            next_item.prepare(None)
        text = run_hooks_after_the_item(s, item, text)
    except MirrorError as error:  # the layer that caused the doubt must not be able to block its resolution
        s.roll_back()
        s.warn(str(error))
    item.ending.update(
        told="\n".join(s.told_to_save), remark=f"{item.ending['remark']} {next_item.for_the_model}".strip()
    )
    s.commit()
    return "\n".join([text, *s.told_with_remedies(), *next_item.announce()])


def reset(s: Context) -> str:
    """Start a new run. The robot and the budget are the team's, so only the main agent's run resets those."""
    is_main, dropped, run = s.agent.name == MAIN, s.pending, s.agent.run + 1
    if is_main:
        s.world.reserve()
    with s.store.lock("usage"), s.on_latest_state():
        before, lasting = s.state, {locking.UNFINISHED, KEPT, *(() if is_main else s.shared_keys)}
        if dropped:
            s.on_commit(lambda tx: tx.discard(dropped, "dropped", None, **s.signature()))
        s.pending = None
        s.switch_task(None)
        s.state = {key: value for key, value in before.items() if key in lasting}
        s.call("fresh")
        s.call("after_reset", before)
        s.on_commit(lambda tx: tx.update_agent(s.agent.name, run=run, last_ran=None))
        s.on_commit(lambda tx: tx.add_note(s.agent.name, "run", "New run", "\n".join(s.told)))
        s.log(marker="reset", run=run, **({"dropped": dropped.id} if dropped else {}))
        s.commit()
        return "\n".join([f"new run: at {s.pose}" if s.robot else "new run", *s.told_with_remedies()])
