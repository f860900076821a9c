"""The sizes and shapes that every contender is given."""

CHAIN = 500
FAN_OUT, WIDTH = 1000, 8
MESSAGES, MESSAGE_CHARS = 2000, 500

# Four chains of three steps, in seconds. Each has one slow step, at a different depth, so that an engine which
# waits for a whole layer takes three times as long as one that starts each step when it can.
UNEVEN = [[0.5, 0.05, 0.05], [0.05, 0.5, 0.05], [0.05, 0.05, 0.5], [0.2, 0.2, 0.2]]
CRITICAL_PATH = max(map(sum, UNEVEN))


def message(number: int) -> str:
    return f"{number} ".ljust(MESSAGE_CHARS, "x")
