"""The storage of a home: its database, its files and its locks."""
