"""Fetching an encoder, from a stand-in for huggingface.co on loopback."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers, processors

PIECES = ["[UNK]", "[CLS]", "query", "cat", "dog"]
STATES = np.random.default_rng(0).normal(size=(len(PIECES), 64)).astype(np.float32)
FIRST, SECOND = "a" * 40, "b" * 40
OPEN = """
import sys
from swmd_spark.errors import InputError
from swmd_spark.encoders.opening import open_source
try:
    source = open_source(sys.argv[1])
    print(source.origin, source.fingerprint())
except InputError as error:
    print(error)
"""


def write_tokenizer(folder, pieces=PIECES):
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({piece: number for number, piece in enumerate(pieces)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))


def write_encoder(folder, states=STATES, pieces=PIECES, **settings):
    """An encoder whose state of each token is a row of `states`, which are in a file beside the graph."""
    write_tokenizer(folder, pieces)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "encoder",
        [helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("states", onnx.TensorProto.FLOAT, [None, None, 64])],
        [numpy_helper.from_array(states, "table")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(settings))
    prompts = {"prompts": {"q": "query "}, "default_prompt_name": "q" if "include_prompt" in settings else None}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    return folder


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        if "we/tiny" not in self.path:  # the library's own questions
            return self.answer(404, b"{}")
        hub.asked.append(self.path)
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        if hub.status:
            return self.answer(hub.status, b"{}")
        if name:
            content = (hub.revisions[revision] / name).read_bytes()
            return self.answer(200, content, ETag=hashlib.sha256(content).hexdigest(), **{"X-Repo-Commit": revision})
        path = self.path.partition("?")[0]
        revision = path.rpartition("/")[2] if path.endswith((FIRST, SECOND)) else list(hub.revisions)[-1]
        if "/tree/" not in path:
            return self.answer(200, json.dumps({"id": "we/tiny", "sha": revision}).encode())
        folder = hub.revisions[revision]
        files = [
            {"type": "file", "path": str(file.relative_to(folder)), "size": file.stat().st_size, "oid": FIRST}
            for file in folder.rglob("*.*")
        ]
        return self.answer(200, json.dumps(files).encode())

    do_HEAD = do_GET

    def answer(self, status, content, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    def open_encoder(spec="hf:we/tiny", **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        environment |= {"SWMD_CACHE_DIR": str(tmp_path / "cache"), "NO_PROXY": "127.0.0.1"} | variables
        line, root = [sys.executable, "-c", OPEN, spec], Path(__file__).parents[2]
        done = subprocess.run(line, cwd=root, env=environment, capture_output=True, text=True, check=True, timeout=120)
        assert "Traceback" not in done.stderr and "Retrying" not in done.stderr
        return done.stdout.strip()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.asked, server.open = None, [], open_encoder
        server.revisions = {FIRST: write_encoder(tmp_path / "first")}
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_an_encoder_is_fetched_once_and_its_revision_is_found_again(hub, tmp_path):
    origin, fingerprint = hub.open().split()
    assert origin == f"hf:we/tiny@{FIRST}"
    # Xet keeps a file in a store that all repositories share, under a name that is not its SHA-256.
    blob = next((tmp_path / "home").rglob("model.onnx_data")).resolve()
    (store := tmp_path / "home/hub/blobs/ab").mkdir(parents=True)
    blob.symlink_to(blob.rename(store / ("ab" * 32)))
    hub.asked.clear()
    assert hub.open() == hub.open(HF_HUB_OFFLINE="1") == f"{origin} {fingerprint}"
    assert not hub.asked

    hub.revisions[SECOND], elsewhere = write_encoder(tmp_path / "second", -STATES), str(tmp_path / "elsewhere")
    assert hub.open(HF_HOME=elsewhere).split()[1] != fingerprint
    assert hub.open(origin, HF_HOME=elsewhere) == f"{origin} {fingerprint}"


@pytest.mark.slow
def test_a_cut_file_in_the_cache_is_named_and_is_fetched_again_once_it_is_deleted(hub, tmp_path):
    whole = hub.open()
    blob = next((tmp_path / "home").rglob("model.onnx")).resolve()
    blob.write_bytes(blob.read_bytes()[:50])
    assert f"delete {blob} and get it again" in hub.open()
    blob.unlink()
    assert hub.open() == whole


@pytest.mark.parametrize(("status", "remedy"), [(401, "HF_TOKEN"), (404, "no such model"), (429, "Wait")])
def test_a_refusal_is_told_by_its_cause_after_one_request(hub, status, remedy):
    hub.status = status
    assert f"({status})" in (message := hub.open()) and remedy in message
    assert len(hub.asked) == 1


def test_no_network_gives_one_line(hub):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (line,) = hub.open(HF_ENDPOINT=f"http://127.0.0.1:{closed.getsockname()[1]}").splitlines()
    assert "cannot be reached" in line
    assert "HF_HUB_OFFLINE is set" in hub.open(HF_HUB_OFFLINE="1")


def test_an_architecture_that_cannot_be_run_is_refused_before_its_weights_are_fetched(hub):
    folder = hub.revisions[FIRST]
    (folder / "model.onnx").rename(folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "modernbert", "hidden_act": "gelu"}')
    assert "of the type modernbert" in hub.open()
    assert not [path for path in hub.asked if "safetensors" in path]
