"""The README's example, on the embedded model, in each place where people would paste it."""

import re
import subprocess
import sys
from pathlib import Path

(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parent.parent / "README.md").read_text(), re.DOTALL)
SHOW = (
    "\nprint('RESULT', notes.reused, list(room.frames.tool_calls(tool='read_changelog').state), ascii(notes.result))\n"
)


def result_in(output):
    ((reused, calls, result),) = re.findall(r"RESULT (\w+) (\[.*?\]) (.*)", output)
    assert calls == "['completed']"
    assert "CSV" in result
    return reused == "True", result.strip()


def test_the_example_gives_the_same_in_a_kernel_a_script_and_ipython(kernel, scripts, tmp_path, monkeypatch):
    first = kernel.run(EXAMPLE + SHOW)
    reused, in_kernel = result_in(first.stdout)
    assert not reused
    assert any("application/vnd.jupyter.widget-view+json" in shown for shown in first.displays)
    assert result_in(kernel.run(EXAMPLE + SHOW).stdout) == (True, in_kernel)

    assert result_in(scripts.run(EXAMPLE + SHOW, home=tmp_path / "script").stdout) == (False, in_kernel)

    monkeypatch.setenv("TEAMNB_HOME", str(tmp_path / "terminal"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    terminal = subprocess.run(
        [sys.executable, "-m", "IPython", "-c", EXAMPLE + SHOW], capture_output=True, text=True, check=True
    )
    assert result_in(terminal.stdout) == (False, in_kernel)
