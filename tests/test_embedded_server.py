"""The embedded model, served for real."""

import asyncio
import http.client
import json
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import gguf
import psutil
import pytest
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.tools import ToolDefinition
from test_embedded_files import write_tiny_checkpoint

from teamnb.agents.embedded import prepare, serve
from teamnb.agents.embedded.convert import convert
from teamnb.agents.embedded.cores import usable_cores
from teamnb.domain.errors import SetupError

GENERATING = """
    import json, sys, threading, time, urllib.request
    from concurrent.futures import ThreadPoolExecutor
    from pathlib import Path
    from teamnb.agents.embedded import serve

    endpoint = ThreadPoolExecutor().submit(serve, Path(sys.argv[1])).result()
    body = {"messages": [{"role": "user", "content": "Count."}], "stream": True, "ignore_eos": True}
    url, headers = endpoint.base_url + "/chat/completions", {"Authorization": "Bearer " + endpoint.api_key}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    stream = opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers))
    assert stream.readline().startswith(b"data:")
"""


@pytest.fixture(scope="module")
def default():
    return serve(prepare("local"))


@pytest.fixture
def tiny(tmp_path):
    write_tiny_checkpoint(tmp_path)
    convert(tmp_path, tmp_path / "my tiny.gguf")
    return tmp_path / "my tiny.gguf"


def call(endpoint, path, body=None, key=None):
    with closing(http.client.HTTPConnection(urlsplit(endpoint.base_url).netloc)) as connection:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def ask(endpoint, text, *tools):
    async def streamed():
        provider = OpenAICompatibleProvider("local", base_url=endpoint.base_url, api_key=endpoint.api_key)
        async with (
            provider.client,
            model_request_stream(
                OpenAIChatModel(endpoint.name, provider=provider),
                [ModelRequest.user_text_prompt(text)],
                model_settings={"temperature": 0, "max_tokens": 60},
                model_request_parameters=ModelRequestParameters(function_tools=list(tools)),
            ) as stream,
        ):
            async for _ in stream:
                pass
            return stream.get()

    # A browser test may have left a loop running in the main thread.
    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, streamed()).result()


def run(path, *parts):
    code = "".join(map(textwrap.dedent, parts))
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, timeout=90)


def test_default_model_answers_and_reports_usage(default):
    response = ask(default, "What is the capital of France?")
    assert "Paris" in response.text
    assert response.usage.input_tokens > 0
    assert response.usage.output_tokens > 0
    assert (default.name, default.context_window) == ("granite-4.0-350m", 8192)


def test_default_model_streams_a_tool_call(default):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    weather = ToolDefinition(name="weather", description="The weather in a city.", parameters_json_schema=schema)
    [made] = ask(default, "What is the weather in Lisbon?", weather).tool_calls
    assert (made.tool_name, made.args_as_dict()) == ("weather", {"city": "Lisbon"})


@pytest.mark.parametrize("key", [None, "wrong"])
def test_request_without_the_key_is_refused(default, key):
    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    assert call(default, "/v1/chat/completions", body, key)[0] == 401
    assert call(default, "/slots", key=key)[0] == 401
    assert default.api_key not in repr(default)


def test_server_listens_on_loopback_and_has_no_web_page(default):
    port = urlsplit(default.base_url).port
    assert {c.laddr.ip for c in psutil.Process().net_connections() if c.laddr.port == port} == {"127.0.0.1"}
    assert call(default, "/", key=default.api_key)[0] == 404


def test_any_gguf_file_is_served_once_with_its_own_window(tiny):
    with ThreadPoolExecutor(4) as pool:
        [endpoint] = set(pool.map(serve, [prepare(f"local:{tiny}")] * 4))
    assert (endpoint.name, endpoint.context_window) == ("my tiny", 512)
    status, reply = call(endpoint, "/v1/completions", {"prompt": "a" * 600}, endpoint.api_key)
    assert (status, reply["error"]["type"]) == (400, "exceed_context_size_error")


def test_truncated_file_is_a_setup_error_and_can_be_replaced(tiny, capfd):
    whole = tiny.read_bytes()
    tiny.write_bytes(whole[:-1000])
    capfd.readouterr()
    with pytest.raises(SetupError, match=r"my tiny\.gguf.*corrupted or incomplete"):
        serve(tiny)
    assert capfd.readouterr() == ("", "")
    tiny.write_bytes(whole)
    assert serve(tiny).name == "my tiny"


def test_file_on_which_llama_cpp_aborts_is_a_setup_error(tiny):
    field = gguf.GGUFReader(tiny, "r+").fields["granite.block_count"]
    field.parts[field.data[0]][0] = 0
    with pytest.raises(SetupError, match="cannot load"):
        serve(tiny)


def test_process_exits_silently_with_one_request_generating_and_one_queued():
    queued = """
        import http.client
        waiting = http.client.HTTPConnection(url.split("/")[2])
        waiting.request("POST", "/v1/chat/completions", json.dumps({**body, "stream": False}), headers)
        assert all(stream.readline() for _ in range(20))
    """
    child = run(prepare("local"), GENERATING, queued)
    assert (child.returncode, child.stdout, child.stderr) == (0, "", "")


def test_interrupts_reach_python_and_leave_the_generation_running():
    interrupts = """
        import signal
        for _ in range(2):
            try:
                signal.raise_signal(signal.SIGINT)
                time.sleep(30)
            except KeyboardInterrupt:
                print("interrupted")
        assert all(stream.readline() for _ in range(20))
    """
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    child = run(prepare("local"), handler, GENERATING, interrupts)
    assert (child.returncode, child.stdout, child.stderr) == (0, "interrupted\n" * 2, "")


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "150000 100000"}, True),
        ({"pod/cpu.max": "50000 100000", "pod/box/cpu.max": "max 100000"}, True),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
    ],
)
def test_threads_keep_within_a_container_quota(tmp_path, monkeypatch, files, limited):
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 64)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    for name, text in {**files, "membership": "0::/pod/box"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path, tmp_path / "membership") == (1 if limited else 8)
