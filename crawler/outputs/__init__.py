"""Outputs: the files, streams and tables that a job's items are delivered to, each item once."""

from crawler.outputs.base import Output
from crawler.outputs.sinks import Sink, register_output
from crawler.outputs.targets import open_output

__all__ = ["Output", "Sink", "open_output", "register_output"]
