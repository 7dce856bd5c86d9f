"""Where candidates come from, and what one must be before it is paid for."""
