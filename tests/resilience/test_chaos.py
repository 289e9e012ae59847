"""The manual's run of scripts/chaos, cut down to one short seed."""

import shlex

from tests.support.manual import commands_for
from tests.support.runs import ROOT
from tests.support.servers import need


def test_a_seed_of_random_faults_does_no_harm(cli):
    need("redis-server")
    [line] = commands_for("chaos")
    _, script, *words = shlex.split(line)
    run = cli.python(ROOT / script, *words, "--seeds", 1, "--products", 600, "--parallel", 1).wait(170)
    assert run.stdout.startswith("seed 1: ok lost=0 duplicates=0 overlaps=0 bans=0"), run.stdout
    assert run.status == 0
    figures = dict(word.split("=") for word in run.stdout.split()[3:])
    assert sum(int(figures[kind]) for kind in ("kill", "freeze", "restart", "cut", "deafen")) >= 2
