"""What the person gets: a report, a card, and files."""
