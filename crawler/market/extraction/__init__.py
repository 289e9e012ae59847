"""Reads the product on any shop's page, with no rule for any shop."""

from crawler.market.extraction.extract import extract_product
from crawler.market.extraction.record import ExtractedProduct

__all__ = ["ExtractedProduct", "extract_product"]
