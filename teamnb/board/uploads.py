"""Files from the composer. They come in pieces, since a Jupyter server drops a socket that carries a large message."""


class Uploads:
    def __init__(self) -> None:
        self._pieces: dict[str, dict[int, bytearray]] = {}

    def add(self, ask: str, file: int, piece: memoryview) -> None:
        self._pieces.setdefault(ask, {}).setdefault(file, bytearray()).extend(piece)

    def take(self, ask: str, names: list[str]) -> list[tuple[str, bytes]]:
        """The name and content of each file that was sent for one message."""
        files = self._pieces.pop(ask, {})
        return [(name, bytes(files.get(number, b""))) for number, name in enumerate(names)]
