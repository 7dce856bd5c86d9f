"""A recording over many rows, beside @puppeteer/replay. Run it with `python3 -m benchmarks.flows`."""
