"""One module or package per layer; `bot.ALL_LAYERS` gives their order."""
