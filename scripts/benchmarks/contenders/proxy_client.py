"""Times one request after another through several proxies in turn, and prints each proxy's median in ms as JSON.

Arguments: warm|fresh URL COUNT PROXY... With `warm`, a connection is kept throughout.
"""

import json
import socket
import ssl
import sys
from base64 import b64encode
from http.client import HTTPConnection, HTTPSConnection
from random import Random
from statistics import median
from time import perf_counter
from urllib.parse import urlsplit


class Route:
    def __init__(self, proxy, site):
        proxy, self.times = urlsplit(proxy), []
        login = {
            "Proxy-Authorization": "Basic " + b64encode(f"{proxy.username or ''}:{proxy.password}".encode()).decode()
        }
        if site.scheme == "https":
            context = ssl.create_default_context()
            self.connection = HTTPSConnection(proxy.hostname, proxy.port, context=context)
            self.connection.set_tunnel(site.hostname, site.port, login)
            self.target, self.headers = site.path, {}
        else:
            self.connection = HTTPConnection(proxy.hostname, proxy.port)
            self.target, self.headers = site.geturl(), login

    def fetch(self, keep):
        start = perf_counter()
        self.connection.request("GET", self.target, headers=self.headers | ({} if keep else {"Connection": "close"}))
        # Or a proxy that leaves Nagle's algorithm on, as tinyproxy does, would wait 40 ms for our acknowledgement.
        self.connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        body = self.connection.getresponse().read()
        self.times.append(perf_counter() - start)
        if b"<h1>Product" not in body:
            sys.exit(f"not the page: {body[:300]}")
        if not keep:
            self.connection.close()


def main(mode, url, count, *proxies):
    routes = [Route(proxy, urlsplit(url)) for proxy in proxies]
    order = Random(0)
    for _ in range(int(count)):
        for route in order.sample(routes, len(routes)):
            route.fetch(keep=mode == "warm")
    print(json.dumps([median(route.times) * 1000 for route in routes]))


if __name__ == "__main__":
    main(*sys.argv[1:])
