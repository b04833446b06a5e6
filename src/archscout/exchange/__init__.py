"""Tables in and out: earlier results, predictions, and a study's trials."""
