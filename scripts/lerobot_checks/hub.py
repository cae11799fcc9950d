"""A hub on the loopback interface, with one repository."""

from __future__ import annotations

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import urlparse

COMMIT = "0" * 40


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Gives the address. Any id names the folder."""
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def digest(name: str) -> str:
        return hashlib.sha1(files[name]).hexdigest()

    def listing(path: str) -> Any:
        if "/tree/" in path:
            return [{"type": "file", "path": name, "size": len(files[name]), "oid": digest(name)} for name in files]
        return {"id": "tiny/policy", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = urlparse(self.path).path
            name = path.partition("/resolve/")[2].partition("/")[2]
            if path.startswith("/api/"):
                status, body, headers = 200, json.dumps(listing(path)).encode(), {}
            elif name in files:
                status, body, headers = 200, files[name], {"ETag": digest(name)}
            else:
                status, body, headers = 404, b"", {"X-Error-Code": "EntryNotFound"}
            self.send_response(status)
            for key, value in {**headers, "X-Repo-Commit": COMMIT, "Content-Length": str(len(body))}.items():
                self.send_header(key, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
