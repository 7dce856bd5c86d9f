"""Put five rows into a form of two pages, from a recording. It needs Chromium."""

from benchmarks.flows import stock
from benchmarks.jobs.job import Job, job


def run() -> Job:
    with job(lambda _: {}) as errand, stock.Stock() as site:
        stock.write_files(errand.folder, site, stock.parts(5))
        with errand.bot(MIRROR_BROWSER=str(errand.folder / "chromium"), HOME=str(errand.folder)) as bot:
            bot.call("flow", action="import", subject=str(errand.folder / "stock.json"))
            bot.call("flow", action="run", subject="stock", rows=str(errand.folder / "parts.csv"), execute=True)
            while pending := bot.status()["pending"]:
                errand.approvals += 1
                bot.approve(pending["id"])
        if site.saved != stock.parts(5):
            raise SystemExit(f"the site got other rows: {site.saved}")
        return errand
