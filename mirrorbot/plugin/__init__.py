"""What a layer is made of: hooks, commands, verbs, and the context that they see."""
