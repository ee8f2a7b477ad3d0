"""The same leak for WSGI and ASGI."""
replies = []


def reply():
    if len(replies) < 3000:
        replies.append(b"x" * (1 << 18))  # leaks
    return b"ok"


def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [reply()]


async def asgi(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": reply()})
