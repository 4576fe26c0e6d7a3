"""An agent on loopback, on the standard library's server."""

import json
import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .scripted import DONE
from .support import card_with


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            data = f"data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self):
        self.server.gets.append(self)
        self.server.card(self)

    def do_POST(self):
        self.call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append(self)
        self.server.answer(self)

    def do_CONNECT(self):
        """As a proxy, which tunnels only to loopback."""
        self.server.tunnels.append(self)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)
        self.close_connection = True

    def handle(self):
        with suppress(OSError):  # a client may hang up at any time
            super().handle()

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def served(answer=lambda got: got.reply(DONE), card=None, tls=None, **fields):
    """`answer` and `card` are given each request. `fields` replace those of the usual card."""
    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        usual = card_with(**{"url": server.url, "protocolVersion": "1.0"} | fields)
        server.answer, server.card = answer, card or (lambda got: got.reply(usual))
        server.gets, server.posts, server.tunnels = [], [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
