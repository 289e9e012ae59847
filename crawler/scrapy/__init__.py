"""The pool for an existing Scrapy project: `ADDONS = {"crawler.scrapy.Addon": 0}`. Start reading at `middleware.py`."""

from crawler.scrapy.addon import Addon

__all__ = ["Addon"]
