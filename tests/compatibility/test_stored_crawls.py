"""Today's code finishes the crawls that release 0.1.0 was killed in. record.py made them."""

from collections import Counter

import pytest

from tests.compatibility import recordings, world

CARTS = [f"cart/s{number}/{step}" for number in range(world.SESSIONS) for step in range(1, world.STEPS + 1)]
ITEMS = [
    *({"path": f"product/{number}", "title": f"Product {number}"} for number in range(1, world.PRODUCTS + 1)),
    *({"path": path} for path in CARTS),
    {"path": "flaky", "price": "9.00", "year": 2020},
    {"path": "hopeless", "status": 500},
]


@pytest.fixture
def finish(cli, shared_redis, redis_url):
    """Restores a recording and runs its command again. Gives its facts and the shop's record."""

    def finish(name, age, *more):
        with shared_redis.client() as client:
            facts = recordings.restore(name, cli.folder, client, age)
        written = (cli.folder / "out.jsonl").read_bytes()
        with world.sandbox() as box:
            words = [*world.prepare(cli.folder, box), "--set", "engine.backoff=0.05", *more]
            run = cli.run(*words, *([] if name == "sqlite" else ["--redis", redis_url]), status=3)
        assert (run.json()["job"], run.json()["state"], run.json()["failed"]) == (facts["job"], "done", 1)
        assert (cli.folder / "out.jsonl").read_bytes().startswith(written)
        assert sorted(cli.items("out.jsonl"), key=str) == sorted(ITEMS, key=str)
        return facts, box.record

    return finish


@pytest.mark.parametrize("name", ["sqlite", "redis", "journal"])
def test_the_same_command_goes_on_where_the_release_was_killed(finish, cli, name):
    facts, record = finish(name, age=60)
    assert not set(facts["served"]) & set(record.hits_by_path), "what was done is not fetched again"
    assert facts["banned"] not in record.hits_by_ip, "the quarantine holds"
    carts = Counter(visit.verdict for visit in record.visits_to("/cart/"))
    assert carts == {"ok": len(CARTS) // 2}, "sessions keep their exits and cookies"
    assert record.hits_by_path["/hopeless"] == 3, "one of its four tries was spent"
    assert not list(cli.folder.glob(".crawler/fallback/*/*"))


@pytest.mark.parametrize("name", ["sqlite", "journal"])
def test_a_job_that_was_left_for_a_month_is_finished_by_its_name(finish, name):
    finish(name, 30 * 24 * 3600, "--job", recordings.facts_of(name)["job"])
