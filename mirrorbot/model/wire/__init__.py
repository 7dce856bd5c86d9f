"""The three wire formats. Everything else speaks the chat form, and a codec translates at the last moment."""
