"""Proxies that differ only in their password are different exits."""

from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import every


def test_one_of_three_passwords_is_quarantined_alone(simulated):
    with Sandbox(Shop(30), proxies=3) as sandbox:
        front = sandbox.farm[0]
        exits = {proxy.password: proxy.ip for proxy in sandbox.farm}
        front.exit_for = lambda username, password, current: exits.get(password)
        lines = [front.url.replace(front.password, password) for password in exits]
        (simulated.cli.folder / "proxies.txt").write_text("\n".join(lines))
        sandbox.shop.banned.add(sandbox.exits[1])
        run = simulated.run("Products", sandbox, count=30, settings={"proxies.interval": 1})
    listing = simulated.command("proxies", "list", "--json", status=0)
    assert simulated.ids() == every(30)
    assert set(sandbox.record.hits_by_ip) == set(exits.values())
    assert len({row["label"] for row in listing.json()}) == 3
    assert sum(bool(row["quarantined"]) for row in listing.json()) == 1
    assert not any(password in listing.stdout + run.stdout + run.stderr for password in exits)
