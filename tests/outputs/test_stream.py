import os
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import pytest

from crawler.base.errors import OutputError
from crawler.outputs import open_output
from tests.support.outputs import deliver, locked


@pytest.mark.parametrize("target", ["-", "/dev/stdout"])
def test_standard_output_gets_json_lines(target, capfd):
    with locked(target) as output:
        output.empty()
        output.write("job", 1, [b"{}", b"{}"])
        assert (output.identity("job")[0], output.last_batch("job")) == ("-", 1)
    assert capfd.readouterr().out == "{}\n{}\n"
    assert os.listdir() == []


def test_the_null_device_takes_items_under_a_name_of_its_own():
    with locked("/dev/null") as output:
        output.write("job", 1, [b"{}"])
        assert output.identity("job")[0] == "/dev/null"


def test_a_named_pipe_waits_for_its_reader_and_reports_its_leaving():
    os.mkfifo("pipe")
    with closing(open_output("pipe", Path("state"))) as output:
        assert not output.lock()
        reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
        assert output.lock()
        output.write("job", 1, [b"{}"])
        assert os.read(reader, 10) == b"{}\n"
        os.close(reader)
        with pytest.raises(OutputError, match="closed"):
            output.write("job", 2, [b"{}"])
        assert output.last_batch("job") == 1


def test_processes_on_one_pipe_do_not_mix_their_lines():
    reader, writer = os.pipe()
    lines = [b'{"a":"%s"}' % (letter * 300_000) for letter in (b"x", b"y", b"z")]
    fork = get_context("fork")
    processes = [fork.Process(target=deliver, args=[f"/dev/fd/{writer}", 1, line, line]) for line in lines]
    for process in processes:
        process.start()
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert sorted(pipe.read().splitlines()) == sorted(lines * 2)
    for process in processes:
        process.join()
