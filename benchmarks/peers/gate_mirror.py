"""Mirror Bot's many steps in one process. Single commands go through mirror.py itself."""

from benchmarks.peers import robot
from bot import Bot

with Bot() as bot:

    def propose() -> None:
        bot.propose()

    def approve() -> None:
        bot.approve()

    robot.command_line(propose, approve)
