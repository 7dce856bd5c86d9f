"""What a home keeps: its database, its files and its locks."""
