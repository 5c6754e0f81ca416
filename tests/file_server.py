"""A web server on loopback, which can misbehave as real ones do."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests.append((self.path, self.headers))
        site.before_answer()
        content = site.files.get(self.path.rpartition("/")[2])
        if site.redirect or content is None:
            return self._start(302 if site.redirect else 404, Location=site.redirect + self.path)
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if asked and site.has_ranges:
            start, size = int(asked[1]), len(content)
            content = content[start : int(asked[2] or size) + 1]
            span = {"Content-Range": f"bytes {start}-{start + len(content) - 1}/{size}"}
            self._start(206 if content else 416, len(content), **span)
        else:
            self._start(200, len(content))
        content = content[: site.breaks_after]
        site.sent += len(content)
        with suppress(ConnectionError):
            self.wfile.write(content)

    def _start(self, status, length=0, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(files):
    """Serve a dictionary of file names and bytes, under any folder."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as site:
        site.files, site.requests, site.sent = files, [], 0
        site.has_ranges, site.breaks_after, site.redirect = True, None, ""
        site.before_answer = lambda: None
        site.url = f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
