"""An S3 server on loopback, which is moto behind a gate that can fail any request."""

import logging
import os
import threading
from contextlib import contextmanager

from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tests.clusters.hadoop import is_for_servers, jars
from tests.faults.stores import DOWN, REFUSED, Gate, files_of, within

BUCKET, _KEY, _REGION = "lake", "testing", "us-east-1"
_DENIED = "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"  # which s3a does not retry


def _kind(request):
    if request.method in ("GET", "HEAD"):
        return "read"
    if request.method == "DELETE" or "delete" in request.args:
        return "delete"
    return "copy" if "x-amz-copy-source" in request.headers else "write"


class S3:
    uri = f"s3a://{BUCKET}"

    def __init__(self):
        self.gate = Gate()
        self._moto = create_backend_app("s3")
        self._backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]  # what the tests themselves read and write, without HTTP
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self._endpoint, self._one_at_a_time = f"http://127.0.0.1:{self._server.port}", threading.Lock()

    def _answer(self, environ, start_response):
        fate = self.gate.fate(_kind(request := Request(environ)))
        if fate in (REFUSED, DOWN):
            request.get_data()
        else:
            with self._one_at_a_time:  # moto cannot list a bucket while it changes
                answer = Response.from_app(self._moto, environ, buffered=True)
        return (Response(_DENIED, 403, mimetype="application/xml") if fate else answer)(environ, start_response)

    @contextmanager
    def running(self):
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        try:
            self._backend.create_bucket(BUCKET, _REGION)
            yield self
        finally:
            self._server.shutdown()

    @property
    def conf(self):
        """Return the settings with which Spark reaches this server, and looks for no other."""
        hadoop = {
            "endpoint": self._endpoint,
            "endpoint.region": _REGION,
            "path.style.access": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": _KEY,
            "secret.key": _KEY,
        }
        path = os.pathsep.join(str(jar) for jar in sorted(jars().iterdir()) if not is_for_servers(jar))
        return {f"spark.hadoop.fs.s3a.{key}": value for key, value in hadoop.items()} | {
            f"spark.{process}.extraClassPath": path for process in ("driver", "executor")
        }

    def _keys(self):
        return list(self._backend.get_bucket(BUCKET).keys)

    def put(self, prefix, files):
        with self._one_at_a_time:
            for name, content in files.items():
                self._backend.put_object(BUCKET, f"{prefix}/{name}", content)

    def get(self, prefix):
        with self._one_at_a_time:
            files = {key: self._backend.get_object(BUCKET, key).value for key in self._keys() if not key.endswith("/")}
        return within(files, f"{prefix}/")

    def clear(self):
        with self._one_at_a_time:
            for key in self._keys():
                self._backend.delete_object(BUCKET, key)

    def upload(self, folder, name):
        self.put(name, files_of(folder))

    def download(self, name, folder):
        for relative, content in self.get(name).items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content)
