"""An agent on fasta2a, whose stream holds only states, and where an answer starts a new task."""

import uuid
from contextlib import asynccontextmanager

from fasta2a import FastA2A, Worker
from fasta2a.broker import InMemoryBroker
from fasta2a.storage import InMemoryStorage
from script import QUESTION, note, serve, words_for


class Tides(Worker):
    async def run_task(self, params):
        note(prompt := params["message"]["parts"][0]["text"])
        task_id, update = params["id"], self.storage.update_task
        await update(task_id, "working")
        if prompt == "ask":
            said = {"role": "agent", "message_id": uuid.uuid4().hex, "parts": [{"text": QUESTION}]}
            await update(task_id, "input-required", new_messages=[said])
        elif prompt != "hang":  # there is one worker, so a hang only leaves its task unfinished
            text = "".join([word async for word in words_for(prompt)])
            made = {"artifact_id": "answer", "parts": [{"text": text}]}
            await update(task_id, "completed", new_artifacts=[made])

    async def cancel_task(self, params):
        await self.storage.update_task(params["id"], "canceled")

    def build_message_history(self, history):
        return history

    def build_artifacts(self, result):
        return []


@asynccontextmanager
async def lifespan(app):
    async with app.task_manager, Tides(broker=broker, storage=storage).run():
        yield


storage, broker = InMemoryStorage(), InMemoryBroker()
serve(FastA2A(storage=storage, broker=broker, lifespan=lifespan))
