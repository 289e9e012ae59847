"""The commands for writing a spider: new, list, parse, fetch and shell."""

from crawler.sandbox import Sandbox, Shop

PAGE = "<html><title>Чай</title><h1>Tea</h1><a href='/next'>Next</a></html>"


def test_a_new_spider_is_listed_passes_its_test_and_crawls(cli):
    with Sandbox(Shop(3), proxies=0) as sandbox:
        cli("new", "tea-shop", sandbox.url, status=0)
        assert "exists" in cli("new", "tea-shop", status=2).stderr
        cli.python("-m", "pytest", "-q", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).wait(status=0)
        cli("run", "tea-shop", "-o", "out.jsonl", status=0)
    assert {"Product 1", "Product 3"} <= {item["heading"] for item in cli.items("out.jsonl")}
    cli.write("spiders/broken.py", "import nothing_of_the_kind")
    rows = {row["name"]: row for row in cli("list", "--json", status=0).json()}
    assert rows["tea-shop"]["arguments"] == ["url"]
    assert rows["ozon"]["bundled"]
    assert "nothing_of_the_kind" in rows["broken"]["error"]


def test_parse_prints_items_or_says_why_there_are_none(cli):
    cli.write("page.html", PAGE)
    cli.write("block.html", Shop().captcha_page)
    spider = """
        from crawler import Spider
        class Tea(Spider):
            def parse(self, response):
                print("debugging")
                yield {"title": response.css("title::text").get()}
            def half(self, response):
                yield {"half": 1}
                raise KeyError("price")
    """
    cli.write("tea.py", spider)
    url = ("--url", "https://shop.example/")
    assert cli("parse", "tea.py", "page.html", *url, status=0).items() == [{"title": "Чай"}]
    for words, said in [
        (("tea.py", "block.html"), "are you a robot"),
        (("tea.py", "page.html", "--callback", "half"), "KeyError: 'price'"),
        (("wildberries", "page.html"), "page.html"),
    ]:
        run = cli("parse", *words, *url, status=1)
        assert not run.stdout
        assert said in run.stderr


def test_fetch_goes_direct_with_no_pool_obeys_robots_and_leaves_nothing(simulated):
    with Sandbox(Shop(robots="User-agent: *\nDisallow: /product/2\n"), proxies=0) as sandbox:
        run = simulated.command("fetch", sandbox.url + "echo", "-H", "X-Tea: green", "--headers", status=0)
        assert run.json()["headers"]["x-tea"] == "green"
        assert "content-type" in run.stderr.lower()
        assert "robots.obey" in simulated.command("fetch", sandbox.url + "product/2", status=1).stderr
    assert not sandbox.record.visits_to("/product")
    assert not list(simulated.cli.folder.iterdir())


def test_fetch_shows_a_block_page_without_spending_the_pool_and_never_goes_direct(simulated):
    with Sandbox(Shop(forbidden={"/product/1"}), proxies=3) as sandbox:
        proxies = sandbox.write_proxies(simulated.cli.folder / "proxies.txt")
        run = simulated.command("fetch", sandbox.url + "product/1", "--proxies", proxies, status=1)
        assert "Access denied" in run.stdout
        assert "refused" in run.stderr
        assert len(sandbox.record.visits_to("/product")) == 1
        assert not simulated.quarantined()
        for proxy in sandbox.farm:
            proxy.kill()
        assert "every suitable exit is resting" in simulated.command("fetch", sandbox.url, status=1).stderr
    assert sandbox.record.direct_hits == 0
    assert simulated.command("jobs", "list", "--json", status=0).json() == []


def test_the_shell_runs_code_on_a_file_or_a_url(cli):
    cli.write("page.html", PAGE)
    assert cli("shell", "page.html", "-c", "response.css('h1::text').get()", status=0).stdout == "Tea\n"
    assert "NameError" in cli("shell", "page.html", "-c", "respnose", status=1).stderr
    with Sandbox(proxies=0) as sandbox:
        script = "response.status\nfor n in (1, 2):\n    print(fetch(f'/product/{n}').css('h1::text').get())\n"
        assert cli("shell", sandbox.url, stdin=script, status=0).stdout == "200\nProduct 1\nProduct 2\n"
