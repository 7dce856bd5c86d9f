"""Getting a web page as text, from the hosts that are allowed."""
