"""Writing a new spider and its test, for its author to change."""

import json
import re
from pathlib import Path
from string import Template

from crawler.base.errors import UsageError
from crawler.web.request import Request

_SPIDER = Template('''\
"""Run with: crawler run $name -o $name.jsonl"""

from urllib.parse import urlsplit

from crawler import Request, Response, Spider


class $cls(Spider):
    """The title and heading of each page of one site."""

    name = "$name"
    settings = {
        # A limit for trying it out. Remove it when the spider follows only the links that you want.
        "job.max_pages": 100,
        # As a browser does: go on from a page that only says "refresh", and send Referer with links.
        "follow.meta_refresh": True,
        "follow.referer": True,
    }
    # Annotated attributes are arguments: -a url=...
    url: str = $url

    async def start(self):
        yield Request(self.url)

    async def parse(self, response: Response):
        if not response.is_html:
            return
        yield {
            "url": response.url,
            "title": response.css("title::text").get(),
            "heading": response.css("h1::text").get(),
        }
        # For another kind of page, give it a method: response.follow(href, callback=self.product, expect="h1")
        for request in response.follow_all(css="a[href]"):
            if urlsplit(request.url).netloc == urlsplit(response.url).netloc:
                yield request
''')

_TEST = Template('''\
"""Run with: pytest. To test on a real page, save one with `crawler fetch URL > page.html`, and use `saved_page`."""

from pathlib import Path

from crawler.testing import make_response, run_callback

SPIDER = str(Path(__file__).parents[1] / "spiders" / "$name.py")
PAGE = """
<html>
  <head><title>Kettles</title></head>
  <body>
    <h1>All kettles</h1>
    <a href="/page/2">Next</a>
    <a href="https://elsewhere.example/">An advert</a>
  </body>
</html>
"""


def test_a_page_gives_an_item_and_its_own_links():
    result = run_callback(SPIDER, make_response(PAGE, "https://shop.example/"))
    assert result.items == [{"url": "https://shop.example/", "title": "Kettles", "heading": "All kettles"}]
    assert result.urls == ["https://shop.example/page/2"]
''')


def write_spider(name: str, url: str) -> list[Path]:
    """Write spiders/NAME.py and tests/test_NAME.py, unless either exists."""
    if not re.fullmatch(r"[^\W\d_][\w-]*", name) or name.startswith("test_") or name == "conftest":
        raise UsageError(
            f"{name!r} cannot name a spider. Use letters, digits, _ and -; start with a letter, and not with test_."
        )
    start = Request(url if "://" in url else f"https://{url}")
    if start.problem:
        raise UsageError(f"The spider could not start from that URL: {start.problem}")
    cls = "".join(word.capitalize() for word in re.split(r"[_-]", name)) + "Spider"
    files = {Path("spiders", f"{name}.py"): _SPIDER, Path("tests", f"test_{name}.py"): _TEST}
    for path in files:
        if path.exists():
            raise UsageError(f"{path} exists, and nothing was written. Choose another name, or remove it.")
    try:
        for path in files:
            path.parent.mkdir(exist_ok=True)
        for path, template in files.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(template.substitute(name=name, cls=cls, url=json.dumps(start.url)))
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return list(files)
