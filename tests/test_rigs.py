"""The rigs can fail a test: the provider refuses, a killed process is gone, the browser's guards notice."""

import json
import threading
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead
from urllib.parse import urlsplit

import pytest
from rigs.processes import until
from rigs.provider import cut, hang

USER = {"role": "user", "content": "Hello"}


def calls(*ids, name="look", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return {
        "role": "assistant",
        "tool_calls": [{"id": id, "type": "function", "function": function} for id in ids],
    }


def result(id):
    return {"role": "tool", "tool_call_id": id, "content": "42"}


def tool(name):
    return {"type": "function", "function": {"name": name}}


def send(provider, messages=(USER,), key="right", **body):
    connection = HTTPConnection(urlsplit(provider.url).netloc)
    body = json.dumps({"model": "m", "messages": messages, **body})
    connection.request("POST", "/v1/chat/completions", body, {"Authorization": f"Bearer {key}"})
    return closing(connection)


def ask(provider, **body):
    with send(provider, **body) as connection:
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"messages": []}, "is empty"),
        ({"messages": [{"role": "user", "content": ""}]}, "is empty"),
        ({"messages": [USER, {"role": "assistant", "content": ""}, USER]}, "neither content nor"),
        ({"messages": [USER, calls("a", "b"), result("a")]}, "no result"),
        ({"messages": [USER, calls("a"), USER, result("a")]}, "no result"),
        ({"messages": [USER, result("a")]}, "no call"),
        ({"messages": [USER, calls("a"), result("a"), result("a")]}, "no call"),
        ({"messages": [USER, calls("a", "a"), result("a"), result("a")]}, "Duplicate"),
        ({"messages": [USER, calls("a", arguments='{"x":'), result("a")]}, "not JSON"),
        ({"messages": [USER, calls("a", name="a b"), result("a")]}, "Illegal tool name"),
        ({"tools": [tool("<lambda>")]}, "Illegal tool name"),
        ({"tools": [tool("look")], "tool_choice": tool("absent")}, "not in 'tools'"),
    ],
)
def test_provider_refuses_an_invalid_request(provider, body, reason):
    assert ask(provider, **body)[0] == 400
    assert reason in provider.refused.pop().reason


def test_provider_accepts_call_ids_reused_across_messages(provider):
    assert ask(provider, messages=[USER, calls("a"), result("a"), calls("a"), result("a")])[0] == 200


def test_provider_refuses_a_wrong_key_and_an_oversized_prompt_without_using_its_script(provider):
    provider.key, provider.window = "right", 10
    provider.script("kept")
    assert "provided: wrong" in ask(provider, key="wrong")[1]
    assert "context_length_exceeded" in ask(provider, messages=[{"role": "user", "content": "x" * 41}])[1]
    assert "kept" in ask(provider, messages=[{"role": "user", "content": "x" * 40}])[1]
    assert [request.status for request in provider.requests] == [401, 400, 200]


def test_provider_stops_at_max_tokens(provider):
    provider.script("0123456789")
    [choice] = json.loads(ask(provider, max_tokens=2)[1])["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("01234567", "length")


def test_provider_drops_a_cut_stream(provider):
    provider.script(cut("half"))
    with pytest.raises(IncompleteRead):
        ask(provider, stream=True)


def test_provider_holds_a_stream_until_released(provider):
    release = threading.Event()
    provider.script(hang(release))
    with send(provider, stream=True) as connection:
        until(lambda: provider.open_streams == 1)
        release.set()
        assert connection.getresponse().read().endswith(b"data: [DONE]\n\n")
    assert provider.disconnects == 0


def test_provider_notices_that_a_killed_script_left(provider, scripts):
    provider.script(hang())
    code = """
        import sys, urllib.request
        urllib.request.urlopen(sys.argv[1] + "/chat/completions", sys.argv[2].encode()).read()
    """
    script = scripts.start(code, provider.url, json.dumps({"messages": [USER], "stream": True}))
    until(lambda: provider.open_streams == 1, explain=script.describe)
    script.kill()
    until(lambda: (provider.open_streams, provider.disconnects) == (0, 1))


def test_kernel_is_interrupted_killed_and_restarted(kernel):
    kernel.start("import time; x = 1; print('asleep', flush=True); time.sleep(600)")
    kernel.wait_for("asleep")
    kernel.interrupt()
    assert kernel.finish().error.startswith("KeyboardInterrupt")
    assert kernel.run("x").value == "1"
    kernel.kill()
    kernel.restart()
    assert kernel.run("x", check=False).error.startswith("NameError")


WIDGET = '''
    import anywidget, traitlets

    class Counter(anywidget.AnyWidget):
        _esm = """export default { render({ model, el }) {
            const button = el.appendChild(document.createElement("button"));
            button.textContent = "Count";
            button.onclick = () => { model.set("count", model.get("count") + 1); model.save_changes(); };
        } }"""
        count = traitlets.Int(0).tag(sync=True)

    counter = Counter()
    counter
'''


def test_lab_carries_a_click_to_python_and_notices_errors_and_outside_requests(lab, provider):
    notebook = lab.open([WIDGET, "counter.count"])
    notebook.run(0)
    notebook.output(0).get_by_role("button", name="Count").click()
    until(lambda: notebook.run(1) or notebook.text(1) == "1")
    assert (notebook.errors, notebook.outside_requests) == ([], [])

    url = f"{provider.url}/chat/completions"
    notebook.page.evaluate("url => { fetch(url, {method: 'POST', mode: 'no-cors', body: '{}'}) }", url)
    until(lambda: notebook.errors)
    assert (notebook.outside_requests, provider.requests) == ([url], [])
