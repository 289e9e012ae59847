"""The failure policy, as pure functions: no I/O and no clock. docs/bans.md has its table.

`rules.py` decides for the exit and for the request, and `health.py` for the site. `odds.py` measures how often a site
refuses by chance. `download/failures.py` gathers what they need to know, and does what they say.
"""
