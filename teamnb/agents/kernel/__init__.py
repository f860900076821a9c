"""An agent's own Jupyter kernel: `process` runs it, `inside` runs in it, and `output` gathers what it shows."""

# The type under which the kernel shows a table: its stored form.
TABLE = "application/vnd.teamnb.table"
# The variable whose DataFrame can become the task's result.
RESULT = "result"
MOST_CHARACTERS = 100_000
