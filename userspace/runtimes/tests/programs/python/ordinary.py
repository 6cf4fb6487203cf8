# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Ordinary work with the standard library, until it is killed."""

import ast
import asyncio
import bz2
import difflib
import json
import pathlib
import re
import textwrap


async def handle(source):
    await asyncio.sleep(0)
    text = ast.unparse(ast.parse(source))
    changes = list(difflib.unified_diff(source.splitlines(), text.splitlines()))
    words = sorted(re.findall(r"\w+", text), key=lambda word: (len(word), word))
    reply = {"changes": changes, "words": textwrap.wrap(" ".join(words))}
    return json.loads(bz2.decompress(bz2.compress(json.dumps(reply, indent=1).encode())))


async def serve():
    sources = [pathlib.Path(module.__file__).read_text() for module in (json.decoder, textwrap)]
    print("ready", flush=True)
    while True:
        await asyncio.gather(*map(handle, sources))


asyncio.run(serve())
