"""Summarise five files with `prompt`, and take it back."""

from benchmarks.jobs import folders
from benchmarks.jobs.job import Job, job
from mirrorbot import Json


def _summarise(messages: list[Json]) -> Json:
    if "End of report." not in (sent := messages[-1]["content"]):
        raise SystemExit("a report did not reach the model in full")
    return {"summary": sent.split("\n")[1]}


def run() -> tuple[Job, int]:
    """The job, and the approvals that taking it back then took."""
    with job(_summarise) as done:
        folders.summarising(10_000).lay_out(folder := done.folder / "work")
        before, undone = folders.contents(folder), 0
        with done.bot(MIRROR_WORKSPACE=str(folder)) as bot:
            bot.call("prompt", text="Summarise in one line", each="*.txt", dst="summaries/${SRC_NAME}.json", jobs=1)
            while pending := bot.status()["pending"]:
                done.approvals += 1
                bot.approve(pending["id"])
            for number, subject in enumerate(folders.SUBJECTS, 1):
                if subject not in (folder / f"summaries/report-{number}.json").read_text():
                    raise SystemExit(f"summary {number} is not about {subject}")
            while folders.contents(folder) != before:
                bot.approve(bot.call("undo")["pending"]["id"])
                undone += 1
        return done, undone
