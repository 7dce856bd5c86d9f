"""What a person types and sees: the command line, the terminal and summaries."""
