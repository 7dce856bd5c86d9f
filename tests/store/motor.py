"""A layer whose moves have an effect outside the process: each cell adds a line to the file `effects` in the home.

A move waits for as long as the home has a file `hold`. UNPLUGGED makes it fail before its first cell. SECOND_UNIT makes
the second cell end in a known failure ("fails") or in a bug ("breaks").
"""

MOTOR = """
    import os, time
    def step(s, d):
        folder = s.settings.home
        if os.environ.get("UNPLUGGED"):
            raise Failed("unplugged")
        s.outside()
        with open(f"{folder}/effects", "a") as effects:
            effects.write(f"{s.units_done}\\n")
        while os.path.exists(f"{folder}/hold"):
            time.sleep(0.005)
        if s.units_done == 1 and os.environ.get("SECOND_UNIT"):
            raise {"fails": Failed("stalled"), "breaks": KeyError("bug")}[os.environ["SECOND_UNIT"]]
        return True
    def after_run(s, d, before):
        s.state["crossed"] = s.trail.cells
"""
