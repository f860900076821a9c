"""Boards and magics in a kernel with no browser, as under nbconvert."""

import nbformat
from nbclient import NotebookClient
from nbconvert import HTMLExporter

TEAM = """
import teamnb
room = teamnb.room("Lab")
room.add("ada", run=lambda turn: f"ada heard {turn.text}")
room.add("bo", run=lambda turn: f"bo heard {turn.text}");
"""


def test_an_executed_notebook_shows_how_the_work_ended(tmp_path):
    cells = [TEAM, "room.board()", 'room.assign("Count", to="ada").wait()']
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, store_widget_state=False, resources={"metadata": {"path": str(tmp_path)}}).execute()
    html, _ = HTMLExporter().from_notebook_node(notebook)
    assert "1 of 1 tasks completed" in html
    assert "ada heard Count" in html


def test_boards_that_no_browser_shows_do_not_pile_up_and_end_with_their_hub(kernel):
    kernel.run(TEAM)
    kernel.run(
        """
        import threading, time
        from teamnb.board import pump
        boards = [room.board() for _ in range(30)]
        assert pump.awake() == boards[-12:] and room._seat.engine.watched
        for board in boards:
            board.close()
        assert not room._seat.engine.watched
        roster = room.roster()
        teamnb.default_hub().close()
        while any(thread.name == "teamnb-boards" for thread in threading.enumerate()):
            time.sleep(0.02)
        """
    )


def test_a_board_on_a_line_of_its_own_shows_once_wherever_it_is_in_the_cell(kernel):
    def boards(cell):
        return sum("application/vnd.jupyter.widget-view+json" in shown for shown in kernel.run(cell).displays)

    kernel.run(TEAM)
    assert boards("room.board()\nroom.wait()") == 1
    assert boards("room.board()") == 1
    assert boards("for _ in range(12):\n    room.roster()") == 12
    assert boards("kept = room.board()\nlen([room.chat()])") == 0


def test_a_room_is_text_in_a_terminal_and_importing_loads_no_widgets(scripts):
    script = scripts.run(
        """
        import sys
        from IPython.terminal.interactiveshell import TerminalInteractiveShell
        shell = TerminalInteractiveShell.instance(simple_prompt=True)
        shell.run_cell("import teamnb; teamnb.room('Lab')")
        print(shell.find_line_magic("team") is not None, "ipywidgets" in sys.modules)
        """,
        env={"IPYTHONDIR": "ipython"},
    )
    assert "<Room 'Lab'" in script.stdout
    assert script.stdout.endswith("True False\n")


def test_the_magics_find_their_room_and_leave_text_as_typed(kernel):
    kernel.run("%load_ext teamnb")
    assert "There is no room yet" in kernel.run("%team status", check=False).error
    kernel.run(TEAM)
    assert "ada" in kernel.run("%team status").stdout
    assert kernel.run("%%say bo --wait\n{room} costs $room").stdout == "bo: bo heard {room} costs $room\n"
    assert "Message" in kernel.run("%%say\nEveryone").value
    assert "Did you mean 'ada'?" in kernel.run("%%say adda\nHello", check=False).error
    assert "unrecognized arguments: --rom" in kernel.run("%%say --rom\nHello", check=False).error
    kernel.run('%team create "Second room"')
    kernel.run("%team goal-set Reach {1 + 1}")
    kernel.run("%%say --room Lab ada\nBack here")
    kernel.run('assert (teamnb.room("Second room").goal, room.goal) == ("Reach {1 + 1}", None)')
    kernel.run('assert "Back here" in room.frames.messages().text.tolist()')
    kernel.run('room = teamnb.room("Third")')
    assert "Third" in kernel.run("%team status").stdout
    assert "Reach" in kernel.run('%team --room "second room" /team-status').stdout
    assert "Did you mean 'Lab'?" in kernel.run("%team --room Lap status", check=False).error
