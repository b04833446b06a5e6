"""A study: its trials, its file, and the questions that it answers."""
