"""The sandbox robot: its pose, its four moves, and pictures of where it is."""
