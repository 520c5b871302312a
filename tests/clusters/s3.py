"""An S3 server on loopback, which is moto behind a gate that can fail any request."""

import itertools
import logging
import os
import threading
from contextlib import contextmanager

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tests.clusters.hadoop import is_for_servers, jars
from tests.faults.stores import DOWN, REFUSED, Gate, files_of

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
        self.gate, self._moto = Gate(), DomainDispatcherApplication(create_backend_app)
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
        self._client = boto3.client(
            "s3", _REGION, endpoint_url=self._endpoint, aws_access_key_id=_KEY, aws_secret_access_key=_KEY
        )
        try:
            self._client.create_bucket(Bucket=BUCKET)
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

    def put(self, prefix, files):
        for name, content in files.items():
            self._client.put_object(Bucket=BUCKET, Key=f"{prefix}/{name}", Body=content)

    def get(self, prefix):
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{prefix}/")
        keys = (each["Key"] for each in itertools.chain.from_iterable(page.get("Contents", ()) for page in pages))
        return {
            key.removeprefix(f"{prefix}/"): self._client.get_object(Bucket=BUCKET, Key=key)["Body"].read()
            for key in keys
            if not key.endswith("/")
        }

    def clear(self):
        for each in self._client.list_objects_v2(Bucket=BUCKET).get("Contents", ()):
            self._client.delete_object(Bucket=BUCKET, Key=each["Key"])

    def upload(self, folder, name):
        self.put(name, files_of(folder))

    def download(self, name, folder):
        for relative, content in self.get(name).items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content)
