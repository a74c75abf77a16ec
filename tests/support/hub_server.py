"""A server on 127.0.0.1 that speaks the Hugging Face hub's protocol, and that can be told to fail."""

import hashlib
import json
import re
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

HOST = "127.0.0.1"
_REPOSITORY = r"(?P<name>[^/]+/[^/]+)"
_API = re.compile(rf"/api/(?P<kind>dataset|model)s/{_REPOSITORY}(/(?P<verb>\w+)/(?P<revision>[^/]+)/?(?P<path>.*))?")
_FILE = re.compile(rf"(/(?P<kind>dataset)s)?/{_REPOSITORY}/(?P<verb>resolve|storage)/(?P<revision>[^/]+)/(?P<path>.+)")


@dataclass
class Fault:
    """Answer the first `times` requests that match "METHOD /path" with a status, or with "cut" or "silence"."""

    pattern: str
    status: int | str
    times: float = float("inf")
    headers: dict = field(default_factory=dict)
    count: int = 0


class Hub(ThreadingHTTPServer):
    """`repositories` maps "datasets/owner/name" or "models/owner/name" to its files' contents by path."""

    def __init__(self, repositories):
        super().__init__((HOST, 0), _Handler)
        self.repositories, self.faults, self.requests = dict(repositories), [], []
        self.url, self.stopped = f"http://{HOST}:{self.server_port}", threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def fail(self, *arguments, **options):
        self.faults.append(Fault(*arguments, **options))
        return self.faults[-1]

    def commit(self, repository):
        return _hash(b"".join(self.repositories[repository].values()))

    def stop(self):
        """From now on a connection is refused."""
        self.stopped.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_GET(self):
        address = urlsplit(self.path)
        request = f"{self.command} {unquote(address.path)}"
        self.server.requests.append(request)
        fault = next((f for f in self.server.faults if f.count < f.times and re.search(f.pattern, request)), None)
        status, headers, body = self.answer(unquote(address.path), parse_qs(address.query))
        length = len(body)
        if fault:
            fault.count += 1
            if fault.status == "silence":
                self.server.stopped.wait()
                return
            if fault.status == "cut":
                body = body[: length // 2]
            else:
                status, headers, body = fault.status, fault.headers, b"<html>Not the hub</html>"
                length = len(body)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": length}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_HEAD(self):
        self.do_GET()

    def answer(self, route, query):
        asked = _API.fullmatch(route) or _FILE.fullmatch(route)
        repository = asked and f"{asked['kind'] or 'model'}s/{asked['name']}"
        if repository not in self.server.repositories:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        files, commit = self.server.repositories[repository], self.server.commit(repository)
        if asked["revision"] not in (None, "main", commit):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if asked["verb"] in (None, "revision"):
            about = {"id": asked["name"], "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return 200, {}, json.dumps(about).encode()
        if asked["verb"] == "tree" and (tree := _tree(files, asked["path"], query["recursive"][0].lower() == "true")):
            return 200, {}, json.dumps(tree).encode()
        if asked["verb"] == "tree" or asked["path"] not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        content = files[asked["path"]]
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if asked["verb"] == "resolve" and route.endswith((".parquet", ".safetensors")):  # Large files are redirected.
            linked = {"X-Linked-Etag": headers["ETag"], "X-Linked-Size": len(content)}
            return (
                302,
                {**headers, **linked, "Location": self.server.url + route.replace("/resolve/", "/storage/")},
                b"",
            )
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(span[1]), min(int(span[2] or len(content)), len(content) - 1)
            return 206, {**headers, "Content-Range": f"bytes {start}-{end}/{len(content)}"}, content[start : end + 1]
        return 200, headers, content

    def log_message(self, *_):
        pass


def _hash(content):
    return hashlib.sha1(content).hexdigest()


def _tree(files, folder, recursive):
    prefix = f"{folder}/" if folder else ""
    entries = {}
    for name in (name for name in files if name.startswith(prefix)):
        parts = name.removeprefix(prefix).split("/")
        for depth in range(1, len(parts) + 1 if recursive else 2):
            path = prefix + "/".join(parts[:depth])
            kind = "file" if path in files else "directory"
            entries[path] = {
                "type": kind,
                "path": path,
                "size": len(files.get(path, b"")),
                "oid": _hash(files.get(path, b"")),
            }
    return list(entries.values())


@contextmanager
def serving(repositories, home, patch):
    """Run a hub, point both clients at it with an empty cache in `home`, and let nothing else be looked up or reached.

    The clients read HF_ENDPOINT and HF_HOME once, on import, so what they derive from those is replaced instead.
    """
    import datasets
    import huggingface_hub
    from huggingface_hub import constants

    from repbook.data.entries import REVISIONS

    for name in [*REVISIONS]:  # The made-up models under these names have commits of their own.
        patch.delitem(REVISIONS, name)
    server, elsewhere = Hub(repositories), []

    def only_the_server(function, address_of):
        def guarded(*arguments, **options):
            if (address := address_of(arguments)) != (HOST, server.server_port):
                elsewhere.append(address)
                raise OSError(f"A test must not reach {address}")
            return function(*arguments, **options)

        return guarded

    settings = {
        constants: {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
        },
        datasets.config: {
            "HF_ENDPOINT": server.url,
            "HUB_DATASETS_URL": server.url + "/datasets/{repo_id}/resolve/{revision}/{path}",
            "HF_DATASETS_CACHE": home / "datasets",
            "DOWNLOADED_DATASETS_PATH": home / "datasets" / "downloads",
            "HF_HUB_OFFLINE": False,
            "HF_UPDATE_DOWNLOAD_COUNTS": False,  # The count goes to another host.
        },
        huggingface_hub.hf_api.api: {"endpoint": server.url},
        socket: {"getaddrinfo": only_the_server(socket.getaddrinfo, lambda arguments: arguments[:2])},
        socket.socket: {"connect": only_the_server(socket.socket.connect, lambda arguments: arguments[1])},
    }
    for owner, values in settings.items():
        for name, value in values.items():
            patch.setattr(owner, name, value)
    for variable in ("REPBOOK_DATA", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        patch.delenv(variable, raising=False)
    patch.setenv("no_proxy", "*")
    huggingface_hub.close_session()
    try:
        yield server
    finally:
        server.stop()
        for thread in threading.enumerate():  # A question that was given up on is still being asked.
            if thread.name == "asking the hub":
                thread.join()
        huggingface_hub.close_session()
        huggingface_hub.HfFileSystem.clear_instance_cache()
    assert not elsewhere, f"Something tried to reach {elsewhere}"
