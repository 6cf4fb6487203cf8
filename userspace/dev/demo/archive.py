# SPDX-License-Identifier: GPL-2.0 OR MIT
"""What `make demo` profiles: indexes and packs part of the standard library."""

import ast
import hashlib
import json
import tempfile
import zlib
from pathlib import Path


class Index(ast.NodeVisitor):
    """The line of each function in a source file."""

    def __init__(self, source: bytes) -> None:
        self.lines: dict[str, int] = {}
        self.visit(ast.parse(source))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.lines[node.name] = node.lineno


class Archive:
    """A folder of compressed blocks, each named by its content."""

    BLOCK_SIZE = 4096

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, source: bytes) -> None:
        self.store(json.dumps(Index(source).lines).encode())
        packed = self.compress(source)
        for start in range(0, len(packed), self.BLOCK_SIZE):
            self.store(packed[start : start + self.BLOCK_SIZE])

    def compress(self, data: bytes) -> bytes:
        return zlib.compress(data, 9)

    def store(self, block: bytes) -> None:
        (self.folder / hashlib.sha256(block).hexdigest()).write_bytes(block)


def count_words(source: bytes) -> dict[bytes, int]:
    counts: dict[bytes, int] = {}
    for word in source.split():
        counts[word] = counts.get(word, 0) + 1
    return counts


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = Archive(Path(folder))
        for path in sorted(Path(ast.__file__).parent.glob("*.py")):
            source = path.read_bytes()
            archive.add(source)
            archive.store(b" ".join(count_words(source)))


main()
