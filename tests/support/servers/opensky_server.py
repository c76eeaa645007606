"""A loopback server with the token endpoint, state vectors and rate limit headers that OpenSky documents."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

CLIENT_ID = "test-client"
CLIENT_SECRET = "hunter2&=+secret"
TOKEN_PREFIX = "access-token-"


class OpenSkyServer(ThreadingHTTPServer):
    """Serves DLH4A at `url`. With `credits`, each response costs one, and HTTP 429 follows the last."""

    def __init__(self, *, credits=None, requires_token=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.credits = credits
        self.requires_token = requires_token
        self.url = f"http://127.0.0.1:{self.server_port}/api/states/all"
        self.token_url = f"http://127.0.0.1:{self.server_port}/token"
        self.token_lifetime = 1800
        self.token_response = None
        """The status, body and headers that replace the token endpoint's response."""
        self.snapshot = None
        """The body that replaces the state vectors."""
        self.valid_token = None
        self.token_count = 0
        self.snapshot_count = 0
        self.posted_paths = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        """Serve the OAuth2 token endpoint."""
        server = self.server
        server.posted_paths.append(self.path)
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if server.token_response:
            return self.send_json(*server.token_response)
        if form != {"grant_type": "client_credentials", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}:
            return self.send_json(401, {"error": "invalid_client"})
        server.token_count += 1
        server.valid_token = f"{TOKEN_PREFIX}{server.token_count}"
        return self.send_json(200, {"access_token": server.valid_token, "expires_in": server.token_lifetime})

    def do_GET(self):
        """Serve the state vectors."""
        server = self.server
        if server.requires_token and self.headers["Authorization"] != f"Bearer {server.valid_token}":
            return self.send_json(401, {})
        if server.credits == 0:
            return self.send_json(429, {}, {"X-Rate-Limit-Retry-After-Seconds": 7000})
        headers = {}
        if server.credits is not None:
            server.credits -= 1
            headers["X-Rate-Limit-Remaining"] = server.credits
        server.snapshot_count += 1
        now = time.time()
        state = ["3c6444", "DLH4A   ", "Germany", now, now, 11.8, 48.4, 900, False, 90, 260, 0, None, 910, "4215"]
        return self.send_json(200, server.snapshot or {"time": now, "states": [state]}, headers)

    def send_json(self, status, body, headers=None):
        """Send `body` as JSON, or unchanged if it is bytes."""
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        """Suppress the access log."""
