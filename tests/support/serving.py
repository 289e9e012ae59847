"""Talk to `crawler serve`: as a process, with curl, or byte by byte."""

import asyncio
import re
import subprocess
from base64 import b64encode
from math import inf
from typing import NamedTuple

from crawler.transport.answers import read_head
from tests.support.crawls import UNPACED
from tests.support.programs import need
from tests.support.runs import clean_environment, wait_until


def start_serve(cli, sandbox, *words, settings=()):
    """Returns the process and its URL."""
    words += ("--proxies", sandbox.write_proxies(cli.folder / "proxies.txt"))
    words += tuple(word for pair in (UNPACED | dict(settings)).items() for word in ("--set", "{}={}".format(*pair)))
    run = cli.start("serve", "--port", 0, *words, env=sandbox.env)
    wait_until(lambda: "Job:" in run.stderr or not run.running, what="the proxy to listen")
    return run, re.search(r"Proxy: (\S+)", run.stderr)[1]


def curl(proxy, *words):
    command = [need("curl"), "-q", "--silent", "--show-error", "--max-time", "60", "--proxy", proxy, *map(str, words)]
    return subprocess.run(command, env=clean_environment(), capture_output=True, text=True)


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def exit(self):
        return self.headers["X-Crawler-Exit"]

    @property
    def error(self):
        """The type of our own error; None for a site's answer."""
        status = self.headers.get("Proxy-Status")
        return status and re.fullmatch(r'crawler; error=(\w+)(; received-status=\d+)?; details=".+"', status)[1]


class Wire:
    """One connection."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def send(self, method, target, headers=(), body=b"", login=None):
        fields = dict(headers) | ({"Content-Length": len(body)} if body else {})
        fields |= {"Proxy-Authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else {}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.writer.write(f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + body)

    async def head(self):
        _, status, headers = read_head(await self.reader.readuntil(b"\r\n\r\n"))
        return Answer(status, headers, b"")

    async def answer(self):
        head = await self.head()
        return head._replace(body=await self.reader.readexactly(int(head.headers.get("Content-Length", 0))))

    async def chunks(self, enough=inf):
        """A chunked body, up to its end or until there are enough bytes."""
        body = b""
        while len(body) < enough:
            size = int(await self.reader.readuntil(b"\r\n"), 16)
            body += (await self.reader.readexactly(size + 2))[:-2]
            if not size:
                break
        return body

    async def get(self, target):
        self.send("GET", target, {"Host": "shop"})
        return await self.answer()


class Client:
    def __init__(self, listening):
        self.listening, self.port = listening, int(listening.url.rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.port}"
        self._wires = []

    async def connect(self):
        self._wires.append(Wire(*await asyncio.open_connection("127.0.0.1", self.port)))
        return self._wires[-1]

    async def ask(self, target, method="GET", **options):
        wire = await self.connect()
        wire.send(method, target, **options)
        answer = await wire.answer()
        wire.writer.close()
        return answer

    async def tunnel(self, url, login=None):
        """The connection, and the answer to CONNECT."""
        wire = await self.connect()
        wire.send("CONNECT", url.split("/")[2], login=login)
        return wire, await wire.answer()

    def close(self):
        for wire in self._wires:
            wire.writer.transport.abort()
