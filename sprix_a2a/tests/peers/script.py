"""What each Python peer does in place of a model. Each is run as `python FILE PORT`."""

import asyncio
import sys

import uvicorn

PORT = int(sys.argv[1])
WORDS = "Tides ", "follow ", "the moon."
QUESTION = "Which sea?"


def note(prompt):
    """The test counts these lines, to know how often it was paid for."""
    print("asked", prompt, flush=True)


async def words_for(prompt):
    if prompt == "crash":
        raise RuntimeError("out of order")
    if prompt == "hang":
        await asyncio.Event().wait()
    for word in WORDS:
        yield word
        await asyncio.sleep(0.02)


def serve(app):
    uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="critical")
