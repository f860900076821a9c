"""Input far past a limit is refused in a process that has little memory and time to spare."""

import json

# Each case may take 150 MiB and 10 s of processor time beyond what making its input took.
CAPPED = """
import json, resource, sys, time
import pandas, psutil, teamnb, teamnb.frames.logs

hub = teamnb.Hub(retry_delay=0)
room = hub.room("Lab")
room.add("echo", run=lambda turn: turn.text)
room.map(pandas.DataFrame({"a": ["warm"]}), "{a}", to="echo").frame()
outcomes = {}

def capped(name, attempt):
    hard = resource.RLIM_INFINITY
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 150 * 2**20, hard))
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 11, hard))
    print(name, file=sys.stderr)
    try:
        outcomes[name] = f"accepted: {attempt()!s:.500}"
    except Exception as error:
        outcomes[name] = str(error) if isinstance(error, teamnb.TeamError) else f"crashed: {error!r:.200}"
    resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
    resource.setrlimit(resource.RLIMIT_CPU, (hard, hard))
"""


def unnamed(scripts, code):
    """The cases whose outcome is long, or lacks the words that their name ends in."""
    # One arena, or each new thread would reserve 64 MiB of the cap.
    script = scripts.run(f"{CAPPED}{code}\nprint(json.dumps(outcomes))", env={"MALLOC_ARENA_MAX": "1"}, timeout=300)
    outcomes = json.loads(script.stdout)
    return {name: said[:300] for name, said in outcomes.items() if name.split(": ")[1] not in said or len(said) > 2000}


def test_each_limit_refuses_at_once(scripts):
    code = """
huge = "word @x " * 12_500_000
cells = pandas.DataFrame({"a": pandas.Series([huge], dtype=object)})
for name, attempt in {
    "say": lambda: room.say(huge),
    "ask": lambda: room.ask("echo", huge),
    "discuss": lambda: room.discuss(huge),
    "assign": lambda: room.assign(huge, to="echo"),
    "plan": lambda: room.plan([{"key": "a", "text": huge, "to": "echo"}]),
    "instructions": lambda: room.add("other", huge, model="strict", base_url="http://127.0.0.1:9/v1"),
    "goal": lambda: hub.room("Other", goal=huge),
    "summary": lambda: room.close(huge),
    "command": lambda: room.command("/team-goal-set " + huge[:900_000]),
    "cell": lambda: room.map(cells, "{a}", to="echo"),
}.items():
    capped(f"{name}: max_message_chars", attempt)
capped("long command: at most", lambda: room.command(huge))
capped("name: 100 characters", lambda: room.add(huge, run=print))
capped("room: 100 characters", lambda: hub.room(huge))
capped("assignee: 100 characters", lambda: room.assign("work", to=huge))
capped("recipient: 100 characters", lambda: room.say("hello", to=huge))
capped("key: characters", lambda: room.assign("work", to="echo", key=huge))
capped("message key: characters", lambda: room.say("hello", key=huge))
capped("letter: far more than a letter", lambda: hub.join(huge, name="me"))
capped("rounds: 1,000", lambda: room.discuss("Talk", rounds=10**9))

rows = pandas.DataFrame({"a": range(5_000_000)})
capped("rows: max_tasks", lambda: room.map(rows, "{a}", to="echo"))
with open("sparse", "wb") as file:
    file.truncate(2**33)
capped("file: max_attachment_bytes", lambda: room.say("Look", attach=["sparse"]))
capped("files: max_attachments", lambda: room.say("Look", attach=["sparse"] * 100_000))
capped("members: max_members", lambda: [room.add(f"m{n}", run=print) for n in range(10**6)])

room = hub.room("Runs")
deep = []
for _ in range(100_000):
    deep = [deep]
results = {"long: max_result_chars": huge, "deep: nested": deep}
room.add("maker", run=lambda turn: results[turn.text])
for name in results:
    capped(name, lambda: room.assign(name, to="maker").wait().message)
capped("deep input: nested", lambda: room.assign("work", to="maker", inputs=deep))

def endless(turn):
    while True:
        turn.room.assign("More", to="maker")
room.add("endless", run=endless)
capped("delegation: max_delegated_tasks", lambda: room.assign("Go", to="endless").wait().message)
"""
    assert unnamed(scripts, code) == {}


def test_a_transcript_that_is_huge_deep_cut_short_or_inflating_is_refused_or_read_small(scripts):
    code = """
import gzip, pathlib
message = {"role": "user", "content": "Hello"}
wide = {**dict.fromkeys(range(20_000), 0), "all": [[message]] * 20_000}
files = {
    "deep: cannot be read": b"[" * 5_000_000 + b"]" * 5_000_000,
    "cut short: not valid JSON": json.dumps([message] * 1000).encode()[:-9],
    "gzip: not UTF-8": gzip.compress(b" " * 10**7),
    "a long number: cannot be read": b"1" * 10**7,
    "deep content: accepted": json.dumps([message]).encode().replace(b'"Hello"', b"[" * 900 + b"]" * 900),
    "a wide record: fields around": json.dumps(wide).encode(),
}
for name, content in files.items():
    pathlib.Path("log.json").write_bytes(content)
    capped(name, lambda: len(teamnb.read_transcript("log.json")))
with open("log.json", "wb") as file:
    file.truncate(2**33)
capped("huge: max_bytes", lambda: teamnb.read_transcript("log.json"))
capped("endless: plain file", lambda: teamnb.read_transcript("/dev/zero"))
"""
    assert unnamed(scripts, code) == {}
