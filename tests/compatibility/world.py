"""The shop and the command line that a recording and its sequel share."""

import json
import shutil
from pathlib import Path

from crawler.sandbox import Reply, Sandbox, Shop

PRODUCTS, SESSIONS, STEPS = 60, 3, 6


def pages(visit):
    """Besides the catalogue. A cart keeps no state here, so its cookies outlive the sandbox that gave them."""
    if visit.path == "/hopeless":
        return Reply("Out of order", 500)
    if visit.path == "/flaky":
        return Reply.json(visit.json())
    if not visit.path.startswith("/cart/"):
        return None
    name, step = visit.path.split("/")[2], int(visit.path.split("/")[3])
    owner = f"{name}-{visit.ip}"
    kept = step == 1 or visit.cookies == {"owner": owner, "step": str(step - 1)}
    more = f'<a class="next" href="/cart/{name}/{step + 1}">Continue</a>' if step < STEPS else ""
    cookies = [("Set-Cookie", f"step={step}; Path=/")] + [("Set-Cookie", f"owner={owner}; Path=/")] * (step == 1)
    return Reply(f"<h1>Step {step}</h1>{more}", headers=cookies, verdict="ok" if kept else "wrong cookies or exit")


def sandbox(handler=pages):
    return Sandbox(Shop(PRODUCTS, handler=handler), proxies=10, hosts="shop.example")


def prepare(folder, box):
    """Put the spider and its proxies in the folder, and return the words that run it there."""
    farm = {f"proxy{number}.example": url for number, url in enumerate(box.proxies)}
    (folder / "farm.json").write_text(json.dumps(farm))
    (folder / "proxies.txt").write_text("".join(f"http://{host}:8000\n" for host in farm))
    shutil.copy(Path(__file__).with_name("spider.py"), folder)
    words = f"run spider.py:Mixed -a sessions={SESSIONS} --proxies proxies.txt -o out.jsonl --json"
    return [*words.split(), "--set", "engine.transport=spider.py:Switchboard"]
