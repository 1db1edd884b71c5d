"""The command line. Each command imports its libraries when it runs, so that --help is instant."""

from .program import main

__all__ = ["main"]
