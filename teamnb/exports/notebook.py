"""The conversation as a notebook. The code that agents ran is in code cells, with what it showed."""

import json
from collections.abc import Iterator
from typing import Any

from teamnb.board.display import pictures_html
from teamnb.exports import markdown
from teamnb.exports.conversation import Conversation
from teamnb.exports.copy import Copy
from teamnb.exports.executions import execution

Cell = dict[str, Any]

_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}
_CAUTION = (
    "*Agents wrote the code cells below, and ran them in kernels of their own, with their tasks' inputs loaded. "
    "Read a cell before you run it.*"
)


def write(copy: Copy) -> Iterator[str]:
    yield '{"cells": ['
    for number, cell in enumerate(_cells(Conversation(copy))):
        yield (
            "," * bool(number) + "\n" + json.dumps({"id": f"cell-{number}", "metadata": {}} | cell, ensure_ascii=False)
        )
    yield f'\n], "metadata": {json.dumps(_METADATA)}, "nbformat": 4, "nbformat_minor": 5}}\n'


def _cells(conversation: Conversation) -> Iterator[Cell]:
    yield _text(markdown.opening(conversation))
    count = 0
    for step in conversation.steps():
        if step.kind != "code" or step.value is None:
            yield _text(markdown.told(step))
            continue
        if not count:
            yield _text(_CAUTION)
        count += 1
        yield _text(markdown.heading(step))
        yield {
            "cell_type": "code",
            "execution_count": count,
            "source": step.text,
            "outputs": list(_outputs(step.value)),
        }


def _text(source: str) -> Cell:
    return {"cell_type": "markdown", "source": source}


def _outputs(stored: str) -> Iterator[Cell]:
    ran = execution(stored)
    if ran.text:
        yield {"output_type": "stream", "name": "stdout", "text": ran.text}
    for table in ran.tables:
        # Without these classes, MathJax would read the cells as TeX, which can make links.
        html = pictures_html(table)
        rich = {"text/html": f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'} if html else {}
        yield _display({"text/plain": markdown.shown(table)} | rich)
    for image in ran.images:
        yield _display({"text/plain": "<Figure>", "image/png": image})
    if ran.error:
        name, _, message = ran.error.splitlines()[-1].partition(": ")
        yield {"output_type": "error", "ename": name, "evalue": message, "traceback": ran.error.splitlines()}


def _display(data: dict[str, str]) -> Cell:
    return {"output_type": "display_data", "metadata": {}, "data": data}
