"""A reverse proxy that rewrites Host to its upstream's, and adds only X-Forwarded-For."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

_HOP_HEADERS = ("host", "connection", "content-length", "content-encoding", "transfer-encoding")


@contextmanager
def run_proxy(upstream_url):
    """Yield the proxy's port on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            headers = {k: v for k, v in self.headers.items() if k.lower() not in _HOP_HEADERS}
            headers |= {"X-Forwarded-For": self.client_address[0], "Accept-Encoding": "identity"}
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = client.request(self.command, self.path, headers=headers, content=body)
            self.send_response(response.status_code)
            for name, value in response.headers.multi_items():
                if name not in _HOP_HEADERS:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_HEAD = do_POST = forward_request

        def log_message(self, *_):
            pass

    client = httpx.Client(base_url=upstream_url, timeout=60, trust_env=False)
    with client, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a closed page resets its connections
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
