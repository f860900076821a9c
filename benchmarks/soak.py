"""The crash soak at full length. Run `python -m benchmarks.soak`, or give a number of rounds."""

import json
import os
import subprocess
import sys
from pathlib import Path


def main(rounds: int = 500) -> None:
    """Print what the kills hit. A round that loses or repeats anything ends it with an error."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "tests")}
    printed = subprocess.check_output([sys.executable, "-m", "rigs.soak", str(rounds)], env=environment)
    for name, count in sorted(json.loads(printed).items()):
        print(f"{name.replace('_', ' '):<18}{count:>8,}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
