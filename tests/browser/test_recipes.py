"""The manual's recipes do what they say."""

import re

import pytest

from crawler.sandbox import Sandbox, Scripts, Shop
from tests.support.runs import ROOT

pytestmark = pytest.mark.asyncio(loop_scope="package")

RECIPES = "\n".join(re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/browser.md").read_text(), re.M | re.S))


@pytest.mark.parametrize(
    ("name", "products", "rendered"), [("Prices", 1, 2), ("Everything", 30, 1), ("FromJson", 30, 1), ("Account", 1, 1)]
)
async def test_a_recipe_gets_every_product(crawl, tmp_path, name, products, rendered):
    (tmp_path / "recipes.py").write_text(RECIPES)
    with Sandbox(Shop(products, per_page=10, latency=0, handler=Scripts()), proxies=1) as sandbox:
        items, _ = await crawl(f"recipes.py:{name}", sandbox, url=sandbox.url)
    assert [item["title"] for item in items] == [f"Product {number}" for number in range(1, products + 1)]
    assert len(sandbox.record.visits_to("/app.js")) == rendered
    assert sandbox.record.visits[-1].cookies == ({"user": "buyer"} if name == "Account" else {})
