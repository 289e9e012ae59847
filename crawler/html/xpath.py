"""Evaluates XPath 1.0 on an lxml tree, with the extensions that Scrapy has."""

from collections.abc import Mapping
from typing import Any

from lxml import etree

from crawler.base.errors import UsageError

_NAMESPACES = {"re": "http://exslt.org/regular-expressions", "set": "http://exslt.org/sets"}


def evaluate(element: Any, query: str, namespaces: Mapping[str, str], variables: Mapping[str, Any]) -> list[Any]:
    """Elements and strings. Numbers and truth values are spelt as Scrapy spells them."""
    try:
        result = element.xpath(
            query,
            namespaces={**_NAMESPACES, **namespaces},
            extensions={(None, "has-class"): _has_class},
            smart_strings=False,
            **variables,
        )
    except etree.XPathError as error:
        hint = "; name it with register_namespace(prefix, uri)" if "namespace prefix" in str(error) else ""
        raise UsageError(f"{query!r} is not a valid XPath 1.0 expression: {error}{hint}") from None
    if isinstance(result, list):
        return [str(each) if isinstance(each, tuple) else each for each in result]
    return [str(int(result) if isinstance(result, bool) else result)]


def _has_class(context: Any, *names: str) -> bool:
    return set(names) <= set(context.context_node.get("class", "").split())
