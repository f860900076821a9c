"""Finding, downloading and converting model files, against a hub on loopback."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gguf
import numpy as np
import pytest

from teamnb.agents.embedded import cached, prepare
from teamnb.agents.embedded.files import CHECKPOINT
from teamnb.agents.embedded.spec import DEFAULT, DEFAULT_REVISION
from teamnb.domain.errors import InvalidError, SetupError

PREPARE = "import sys; from teamnb.agents.embedded import prepare; print(prepare(sys.argv[1]))"
# Stops the process inside the conversion, with part of the file written.
STALL = """
import gguf, time
write = gguf.GGUFWriter.write_tensor_data
gguf.GGUFWriter.write_tensor_data = lambda *a: (write(*a), print("stalled", flush=True), time.sleep(300))
"""


def write_tiny_checkpoint(folder):
    """A one-layer Granite with random weights, and a token for each byte."""
    alphabet = [*range(33, 127), *range(161, 173), *range(174, 324)]
    vocab = {token: number for number, token in enumerate([*map(chr, alphabet), "hi", "<end>"])}
    layer = {
        "input_layernorm": [64],
        "post_attention_layernorm": [64],
        **{f"self_attn.{name}_proj": [64, 64] for name in "qkvo"},
        "shared_mlp.input_linear": [128, 64],
        "shared_mlp.output_linear": [64, 64],
    }
    shapes = {"embed_tokens": [len(vocab), 64], "norm": [64], **{f"layers.0.{k}": v for k, v in layer.items()}}
    header, body, random = {}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        data = (random.standard_normal(shape, np.float32).view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(body), len(body) + len(data)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        body += data
    head = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + body)
    config = {
        **dict.fromkeys(["hidden_size", "shared_intermediate_size"], 64),
        **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "num_hidden_layers"], 1),
        **dict.fromkeys(["attention_multiplier", "embedding_multiplier", "residual_multiplier"], 1.0),
        **{"logits_scaling": 1.0, "rms_norm_eps": 1e-5, "rope_theta": 1e4, "max_position_embeddings": 512},
        "vocab_size": len(vocab),
    }
    added = [{"id": vocab["<end>"], "content": "<end>", "special": True}]
    tokenizer = {"model": {"vocab": vocab, "merges": ["h i"]}, "added_tokens": added}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<end>", "bos_token": "<end>"}))
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers["User-Agent"]))
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        files = hub.repos.get("/".join(parts[:2]))
        if files is None:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        if parts[2:3] == ["resolve"]:
            return self.reply(200, files["/".join(parts[4:])], {"X-Repo-Commit": DEFAULT_REVISION})
        siblings = [{"rfilename": name} for name in files]
        info = {"id": "x/y", "sha": DEFAULT_REVISION, "siblings": siblings, "cardData": {"license": "mit"}}
        return self.reply(200, json.dumps(info).encode(), {})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest()}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            if self.path.endswith(".safetensors"):
                self.server.halfway.set()
                self.server.go_on.wait()
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *args):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, repos):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.repos, self.requests, self.children = repos, [], []
        self.halfway, self.go_on = threading.Event(), threading.Event()
        self.go_on.set()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def start(self, spec="local", prelude=""):
        command = [sys.executable, "-c", prelude + PREPARE, spec]
        self.children.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return self.children[-1]

    def prepare(self, spec="local"):
        return self.start(spec).communicate()

    def downloads(self, file):
        return sum(method == "GET" and path.endswith(file) for method, path, _ in self.requests)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    write_tiny_checkpoint(tmp_path)
    server = Hub(
        {
            DEFAULT.repo: {name: (tmp_path / name).read_bytes() for name in CHECKPOINT},
            "lab/one": {"README.md": b"", "only.gguf": b"GGUF only", "../../escape.gguf": b"GGUF"},
            "lab/two": {"q4.gguf": b"GGUF four", "big/q8.gguf": b"GGUF eight"},
            "lab/none": {"m-00001-of-00002.gguf": b"GGUF"},
        }
    )
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TEAMNB_CACHE", str(tmp_path / "cache"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    for child in server.children:
        with child:
            child.kill()
    server.go_on.set()
    server.shutdown()
    server.server_close()


def stored(pattern="*"):
    return sorted(path.name for path in Path(os.environ["TEAMNB_CACHE"]).rglob(pattern) if path.is_file())


def assert_whole_and_tidy():
    assert len(gguf.GGUFReader(cached("local")).tensors) == 11
    assert set(stored()) - set(stored("*.lock")) == {"granite-4.0-350m.gguf"}


def test_first_use_is_announced_and_later_ones_are_silent_and_offline(hub):
    assert cached("local") is None
    path, notice = hub.prepare()
    for fact in DEFAULT.repo, "MB", "licence mit", os.environ["HF_ENDPOINT"], os.environ["TEAMNB_CACHE"], "100%":
        assert fact in notice
    assert_whole_and_tidy()
    assert all(DEFAULT.repo in path and "agent/" not in agent for _, path, agent in hub.requests)
    hub.requests.clear()
    assert hub.prepare() == hub.prepare(f"local:{DEFAULT.repo}") == (path, "")
    assert hub.requests == []


def test_killed_downloads_leave_no_model_and_do_not_pile_up(hub):
    hub.go_on.clear()
    for _ in range(2):
        hub.halfway.clear()
        child = hub.start()
        assert hub.halfway.wait(60)
        child.kill()
        child.wait()
        assert cached("local") is None
        assert len(stored("*.incomplete")) == 1
    hub.go_on.set()
    hub.prepare()
    assert_whole_and_tidy()


def test_killed_conversion_leaves_no_model_and_keeps_the_download(hub):
    child = hub.start(prelude=STALL)
    assert child.stdout.readline() == "stalled\n"
    child.kill()
    child.wait()
    assert cached("local") is None
    hub.prepare()
    assert_whole_and_tidy()
    assert hub.downloads("model.safetensors") == 1


def test_second_process_waits_and_reuses_the_first_ones_file(hub):
    hub.go_on.clear()
    both = hub.start(), hub.start()
    assert sorted(child.stderr.readline().split()[0] for child in both) == ["Downloading", "Waiting"]
    hub.go_on.set()
    paths, notices = zip(*(child.communicate() for child in both), strict=True)
    assert set(paths) == {f"{cached('local')}\n"}
    assert sum("Converting" in notice for notice in notices) == hub.downloads("model.safetensors") == 1
    assert_whole_and_tidy()


@pytest.mark.parametrize(("name", "content"), [("lab/one", b"GGUF only"), ("lab/two/big/q8.gguf", b"GGUF eight")])
def test_hub_name_is_downloaded_once(hub, name, content):
    hub.prepare(f"local:{name}")
    hub.requests.clear()
    assert prepare(f"local:{name}").read_bytes() == content
    assert hub.requests == []
    assert cached("local:lab/two") is None


@pytest.mark.parametrize(
    ("name", "error", "detail"),
    [
        ("lab/two", "InvalidError", "local:lab/two/big/q8.gguf\n  local:lab/two/q4.gguf"),
        ("lab/two/q5.gguf", "NotFoundError", "local:lab/two/q4.gguf"),
        ("lab/none", "NotFoundError", "no single-file GGUF"),
        ("lab/absent", "NotFoundError", "Check the name"),
    ],
)
def test_hub_name_without_one_file_says_what_to_name(hub, name, error, detail):
    assert detail in hub.prepare(f"local:{name}")[1].partition(f"teamnb.domain.errors.{error}")[2]


def test_no_network_is_a_setup_error(hub, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert "SetupError: Could not download the model" in hub.prepare()[1]


def test_unusable_cache_folder_is_a_setup_error(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAMNB_CACHE", str(tmp_path / "config.json"))
    with pytest.raises(SetupError, match="set TEAMNB_CACHE"):
        prepare("local")


@pytest.mark.parametrize(
    "pasted", ["~/my models/a.gguf", ' "~/my models/a.gguf" ', "'my models/a.gguf'", r"~/my\ models/a.gguf"]
)
def test_paths_work_as_pasted(tmp_path, monkeypatch, pasted):
    file = tmp_path / "my models" / "a.gguf"
    file.parent.mkdir()
    file.write_bytes(b"GGUF")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert prepare(f"local:{pasted}") == cached(f"local:{pasted}") == file


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("models/typo.gguf", "does not exist"),
        ("hf/sub/typo.gguf", "does not exist"),
        ("config.json", "is not in GGUF format"),
        ("hf", "is not a file"),
    ],
)
def test_bad_path_is_refused_without_asking_the_hub(hub, tmp_path, monkeypatch, path, cause):
    (tmp_path / "hf").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=cause):
        prepare(f"local:{path}")
    assert cached(f"local:{path}") is None


@pytest.mark.parametrize("spec", ["local:", "local:''", "locally"])
def test_malformed_name_shows_the_forms(spec):
    with pytest.raises(InvalidError, match="local:owner/repo"):
        prepare(spec)


def test_platform_without_the_engine_is_told_before_any_download(hub):
    child = hub.start(prelude="import sys; sys.modules['xllamacpp'] = None\n")
    assert "Name another model" in child.communicate()[1]
    assert hub.requests == []


def test_import_loads_nothing_heavy():
    code = "import sys, teamnb.agents.embedded; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "gguf", "xllamacpp", "huggingface_hub"} & set(loaded)
