"""One module for each command, with a `register(app)`. Heavy imports stay inside the commands."""
