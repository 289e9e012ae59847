"""A shop and a farm of proxies on loopback, for the demo, benchmarks and tests, yours included."""

from crawler.sandbox import answers
from crawler.sandbox.farm import FarmProxy, Gateway, RotatingGateway
from crawler.sandbox.faults import Fault, log_normal
from crawler.sandbox.messages import Handler, Reply, Visit
from crawler.sandbox.record import Record
from crawler.sandbox.sandbox import Sandbox
from crawler.sandbox.scripted import Scripts
from crawler.sandbox.shop import Shop

__all__ = [
    "FarmProxy",
    "Fault",
    "Gateway",
    "Handler",
    "Record",
    "Reply",
    "RotatingGateway",
    "Sandbox",
    "Scripts",
    "Shop",
    "Visit",
    "answers",
    "log_normal",
]
