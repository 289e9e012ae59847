"""Outputs: the files, streams and tables that a job's items are delivered to, each item once.

A new file format subclasses `FileOutput`, as `jsonarray.py` does, and is listed in `targets.py`. Any other kind of
target implements `Output` (`base.py`). From outside the package, write a `Sink` (`sinks.py`), which needs only `write`.
"""

from crawler.outputs.base import Output
from crawler.outputs.sinks import Sink, register_output
from crawler.outputs.targets import open_output

__all__ = ["Output", "Sink", "open_output", "register_output"]
