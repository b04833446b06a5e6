"""Ways to run trials, and the loop that joins them to a study."""
