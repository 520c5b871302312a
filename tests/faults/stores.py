"""A gate that fails any request to a store, and a store in memory behind one."""

import threading
from collections import Counter
from contextlib import contextmanager

from swmd_spark.io.places import Entry, Place

REFUSED, UNANSWERED, DOWN = "refused", "done but not answered", "refused, with all after it"
CHANGES = ("write", "copy", "delete")
REQUESTS = ("read", *CHANGES)


class Gate:
    """Decides the fate of each request."""

    def __init__(self):
        self._lock, self._fault, self.met = threading.Lock(), None, False
        self.requests = Counter()  # so far, by kind

    @contextmanager
    def failing(self, fault, number, among):
        """Fail the request of that number, counting from 0 those whose kind is `among` these."""
        self._fault, self._left, self._among, self.met = fault, number, among, False
        try:
            yield
        finally:
            self._fault = None

    def fate(self, kind):
        with self._lock:
            self.requests[kind] += 1
            if self._fault is None or self.met:
                return DOWN if self._fault == DOWN else None
            self._left -= kind in self._among
            self.met = self._left < 0
            return self._fault if self.met else None

    @contextmanager
    def request(self, kind):
        if (fate := self.fate(kind)) in (REFUSED, DOWN):
            raise OSError("The store refused a request")
        yield
        if fate:
            raise OSError("The store did not answer")


class InMemory:
    """Files by their URIs. It behaves as S3, or as HDFS if it `renames_whole`; but it never keeps an empty folder."""

    def __init__(self, *, renames_whole):
        self.gate, self.objects, self.renames_whole = Gate(), {}, renames_whole

    def new_output(self, files):
        self.objects = {f"memory://trial/out/{name}": content for name, content in files.items()}
        return MemoryPlace(self, "memory://trial/out")

    def files(self, folder):
        return within(self.objects.copy(), f"{folder.uri}/")


class MemoryPlace(Place):
    def __init__(self, store, uri):
        self._store, self._request, self.uri = store, store.gate.request, uri

    def __truediv__(self, relative):
        return MemoryPlace(self._store, f"{self.uri}/{relative}")

    @property
    def parent(self):
        return MemoryPlace(self._store, self.uri.rpartition("/")[0])

    def _keys(self):
        return sorted(key for key in self._store.objects.copy() if f"{key}/".startswith(f"{self.uri}/"))

    def _entry(self):
        content = self._store.objects.get(self.uri)
        return Entry(self, content is None, len(content or b""))

    def entry(self):
        with self._request("read"):
            return self._entry() if self._keys() else None

    def children(self):
        with self._request("read"):
            if not (names := {name.partition("/")[0] for name in self._store.files(self)}):
                raise FileNotFoundError(self.uri)
            return [(self / name)._entry() for name in names]

    def matches(self):
        return []

    def pieces(self, limit=-1):
        with self._request("read"):
            yield self._store.objects[self.uri][: None if limit < 0 else limit]

    def write_pieces(self, pieces):
        content = b"".join(pieces)
        with self._request("write"):
            self._store.objects[self.uri] = content

    def make_folder(self):
        pass

    def renames_whole(self):
        return self._store.renames_whole

    def _in_requests(self):
        return [self._keys()] if self.renames_whole() else [[key] for key in self._keys()]

    def move(self, target):
        if target.exists():
            return False
        objects = self._store.objects
        for keys in self._in_requests():
            with self._request("copy"):
                for key in keys:
                    content = objects.pop(key) if self.renames_whole() else objects[key]
                    objects[target.uri + key.removeprefix(self.uri)] = content
        if not self.renames_whole():
            self.delete()
        return True

    def delete(self):
        for keys in self._in_requests():
            with self._request("delete"):
                for key in keys:
                    del self._store.objects[key]

    def on_disk(self, scratch):
        raise AssertionError("no trial has its vectors in the store")


def within(files, prefix):
    return {name.removeprefix(prefix): value for name, value in files.items() if name.startswith(prefix)}


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
