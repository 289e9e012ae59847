"""Takes declared fields from a page in one pass over its bytes, with no tree. It needs the `fast` extra."""

import re
from collections.abc import Callable
from functools import lru_cache

from crawler.html.css_syntax import compile_query

Scanner = Callable[[bytes], list[list[str]]]

# A browser adds these elements where the source leaves them out, and the scanner sees only the source.
_IMPLIED = re.compile(r"(?<![\w.#-])(?:html|head|body|tbody|colgroup)(?![\w-])|:root|>\s*tr(?![\w-])", re.I)


@lru_cache(maxsize=256)
def scanner_for(queries: tuple[str, ...]) -> Scanner | None:
    """A function from a page in UTF-8 to each query's values, or None if the queries need a tree."""
    paths = [path for query in queries for path in compile_query(query)]
    if not all(path.text or path.attribute for path in paths) or any(map(_IMPLIED.search, queries)):
        return None
    try:
        import frostwork
    except ImportError:
        return None
    if not frostwork.check(queries, syntax="css").ok:
        return None
    page = frostwork.Page()
    for number, query in enumerate(queries):
        page.field_all(str(number), query, syntax="css")
    return lambda markup: list(page.extract(markup, "utf-8").to_dict().values())
