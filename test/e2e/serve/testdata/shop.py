"""A WSGI application that remembers every page that it has rendered."""
import os

RENDERED = {}


def render(path):
    return os.urandom(512) * 512


def application(environ, start_response):
    page = render(environ["PATH_INFO"])
    if environ["PATH_INFO"].startswith("/leak"):
        RENDERED[environ["PATH_INFO"]] = page
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"%d\n" % os.getpid()]
