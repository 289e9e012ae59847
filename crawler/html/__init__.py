"""Parsing HTML and XML, and picking parts of a page by CSS and XPath."""

from crawler.html.selectors import Selector, SelectorList

__all__ = ["Selector", "SelectorList"]
