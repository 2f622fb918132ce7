"""A front end whose page shows the API's count."""

import os
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer


class Page(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        api = HTTPConnection("127.0.0.1", int(os.environ["API_PORT"]))
        api.request("GET", "/visits")
        visits = int(api.getresponse().read())
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(f"<h1>Visit {visits}</h1>".encode())


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Page).serve_forever()
