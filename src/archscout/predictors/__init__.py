"""Models of how good an untrained architecture is."""
