"""search.toml: a whole search, declared in one file."""

from archscout.config.search import Search, read_search

__all__ = ["Search", "read_search"]
