"""The `run_python` tool."""

from typing import Any


def run_python(_: object, code: str) -> None:
    """Run Python in your own kernel."""


async def invoke(needs: Any, arguments: dict[str, Any]) -> Any: ...
