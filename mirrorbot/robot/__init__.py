"""The sandbox robot, and pictures of where it is."""
