"""The failure policy, as pure functions: no I/O and no clock. docs/bans.md has its table.

A failed attempt is a `Case`, and raises three questions: what is done to the exit (`exits.py`), what becomes of the
request (`requests.py`), and how the site is (`sites.py`). `odds.py` measures how often a site refuses by chance.
"""
