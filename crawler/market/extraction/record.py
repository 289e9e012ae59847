"""What is read from a product's page, and from which part of it."""

from decimal import Decimal

import msgspec

JSON_LD = "json-ld"
MICRODATA = "microdata"
RDFA = "rdfa"
OPENGRAPH = "opengraph"
STATE = "state"
PAGE = "page"
URL = "url"


class ExtractedProduct(msgspec.Struct, kw_only=True):
    """A product as its own page shows it. What the page does not say is None."""

    title: str | None = None
    price: Decimal | None = None
    old_price: Decimal | None = None
    currency: str | None = None
    status: str | None = None
    sku: str | None = None
    gtin: str | None = None
    brand: str | None = None
    image: str | None = None
    url: str | None = None
    sources: dict[str, str] = {}
    """For each field that has a value, the part of the page that it came from."""

    def set(self, source: str, **values: object) -> None:
        """Give these fields values from `source`. None clears one."""
        for name, value in values.items():
            setattr(self, name, value)
            if value is None:
                self.sources.pop(name, None)
            else:
                self.sources[name] = source

    def fill(self, other: "ExtractedProduct", *names: str) -> None:
        """Take from another reading those of these fields that are still empty."""
        for name in names:
            if getattr(self, name) is None and name in other.sources:
                self.set(other.sources[name], **{name: getattr(other, name)})


def reading(source: str, **values: object) -> ExtractedProduct:
    """What one part of a page says of the product."""
    product = ExtractedProduct()
    product.set(source, **values)
    return product
