"""Talking to the model: the prompt, the transcript, the client and what it costs."""
