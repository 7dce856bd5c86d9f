"""Count the approvals, model calls and tokens of whole jobs. Tidying needs Node.js, and the form Chromium."""

import argparse

from benchmarks.harness import print_table
from benchmarks.jobs import drafts, folders, form, kitchen, research, scale, summaries, tidy
from bot import ALL_LAYERS

JOBS = (("Tidy 30 files through MCP", tidy.run), ("Go to the kitchen", kitchen.run))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, help="of the long task")
    steps = parser.parse_args().steps
    set_ups = (("", "all"), (", without `batch`", ",".join(name for name in ALL_LAYERS if name != "batch")))
    done = [(name + suffix, run(layers)) for name, run in JOBS for suffix, layers in set_ups]
    done.append(("Five rows into a form, from a recording", form.run()))
    done.append(("Answer a question from a search and five pages", research.run()))
    print_table(
        ["Job", "Approvals", "Model calls", "Tokens"],
        ([name, job.approvals, job.calls, job.tokens] for name, job in done),
    )
    in_folders = [(work.name, *folders.run(work)) for work in folders.JOBS]
    in_folders.append(("the same with `prompt`", *summaries.run()))
    print_table(
        ["In a workspace", "Approvals", "Model calls", "Tokens", "Approvals to take it back"],
        ([name, job.approvals, job.calls, job.tokens, undone] for name, job, undone in in_folders),
    )
    print_table(
        ["As a draft", "Decisions", "Model calls", "Tokens", "Decisions to take it back"],
        (
            [work.name, job.approvals, job.calls, job.tokens, undone]
            for work in drafts.JOBS
            for job, undone in [drafts.run(work)]
        ),
    )
    early, late, share = scale.long_task(steps)
    print_table(
        ["Steps", "Longest request, first half", "Second half", "Repeats the last"],
        [[steps, early, late, f"{share:.1%}"]],
    )
    small, large = scale.batch_seconds((20, 200))
    print_table(
        ["20 calls", "200 calls", "Ratio"],
        [[f"{small * 1000:.0f} ms", f"{large * 1000:.0f} ms", f"{large / small:.1f}"]],
    )


if __name__ == "__main__":
    main()
