"""An API that counts its requests in Redis."""

import os
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer


def count_visit() -> bytes:
    with socket.create_connection(("127.0.0.1", int(os.environ["DB_PORT"]))) as redis:
        redis.sendall(b"INCR visits\r\n")
        return redis.makefile("rb").readline().strip(b":\r\n")


class Api(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        visits = count_visit()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(visits)


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Api).serve_forever()
