"""The values of HTTP: requests, responses, URLs and cookies."""

from crawler.web.cookies import CookieJar
from crawler.web.fingerprints import fingerprint
from crawler.web.forms import FormRequest
from crawler.web.json_request import JsonRequest
from crawler.web.links import Link, LinkExtractor
from crawler.web.redirects import redirected
from crawler.web.request import Request
from crawler.web.response import Failure, Response
from crawler.web.urls import host_of, origin_of, site_of

__all__ = [
    "CookieJar",
    "Failure",
    "FormRequest",
    "JsonRequest",
    "Link",
    "LinkExtractor",
    "Request",
    "Response",
    "fingerprint",
    "host_of",
    "origin_of",
    "redirected",
    "site_of",
]
