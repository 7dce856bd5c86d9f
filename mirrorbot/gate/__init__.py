"""Items and their calls: proposing them, running them, and saying what came of them."""
