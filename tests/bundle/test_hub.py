"""Downloads from a local stand-in for the model hub."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

FILE_CONTENT = b"model weights"
DOWNLOAD_PROGRAM = """
from atcsense.bundle.hub import download_file
print(download_file("owner/model", "weights.bin").read_text())
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"weights"')
        self.send_header("Content-Length", str(len(FILE_CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(FILE_CONTENT)


@pytest.fixture
def hub_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download_succeeds_with_timeouts_beyond_the_limit_of_epoll(hub_url, tmp_path):
    # huggingface_hub reads these variables at import, so the download needs a new process.
    environment = os.environ | {
        "HF_ENDPOINT": hub_url,
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_ETAG_TIMEOUT": "1500000000",
        "HF_HUB_DOWNLOAD_TIMEOUT": "1500000000",
        "NO_PROXY": "127.0.0.1",
    }
    result = subprocess.run([sys.executable, "-c", DOWNLOAD_PROGRAM], env=environment, capture_output=True, timeout=120)
    assert result.returncode == 0, result.stderr.decode()
    assert result.stdout.strip() == FILE_CONTENT
