"""Which lanes a process claims from, when its job has many sites."""

from collections import Counter
from types import SimpleNamespace

from crawler.engine.working.lanes import Lanes


def lanes_of(names, backlog):
    lanes = Lanes(50, backlog, lambda: None)
    for name in names:
        lanes.fill(name)
    return lanes


def claim(lanes):
    return [lanes.admit(SimpleNamespace(lane=name)) for name, count in lanes.asks() for _ in range(count)]


def test_sites_are_opened_only_while_few_wait_for_an_exit():
    waiting = set()
    lanes = lanes_of([f"|||site{number}|" for number in range(2000)], lambda tier, country: len(waiting))
    for _ in range(50):
        for ticket in claim(lanes):
            ticket.stall()
            waiting.add(ticket.lane.name)
    assert len(waiting) == 20
    before = set(waiting)
    waiting.pop()
    assert len({ticket.lane.name for ticket in claim(lanes)} - before) == 1


def test_a_crowd_that_waits_for_one_country_does_not_hold_up_another():
    names = [*(f"|de||site{number}|" for number in range(500)), "|fr||shop|"]
    lanes = lanes_of(names, lambda tier, country: 500 if country == "de" else 0)
    assert [name for name, _ in lanes.asks()] == ["|fr||shop|"]


def test_endless_sites_all_get_a_turn():
    names, served = [f"|||site{number}|" for number in range(300)], Counter()
    lanes = lanes_of(names, lambda tier, country: 15)
    for _ in range(400):
        for ticket in claim(lanes):
            ticket.activate()
            ticket.close()
            served[ticket.lane.name] += 1
    assert len(served) == 300
    assert max(served.values()) <= 3 * min(served.values())
