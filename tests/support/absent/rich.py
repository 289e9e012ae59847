"""Hides rich from the processes that tests start.

Only import-linter brings it, but structlog imports it if it can, which is a seventh of a process's start.
"""

raise ModuleNotFoundError("No module named 'rich'", name="rich")
