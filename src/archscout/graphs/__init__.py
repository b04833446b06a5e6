"""Batches of acyclic graphs with operations on their vertices."""
