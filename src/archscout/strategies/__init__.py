"""Ways to choose the next architecture."""
