"""Small jobs on a real model, for several agents side by side."""
