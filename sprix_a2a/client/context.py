"""What the attempts of one drive share, and their calls to the user's own functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sprix_sage import InputError, Start, TaskRun
from sprix_sage.model import checks
from sprix_sage.model.secrets import withheld
from sprix_sage.model.value import Json

from ..wire.conversation import Conversation
from ..wire.prompts import prompt_parts
from .calls import Fault, Transport, called
from .endpoints import CostMeter

OnText = Callable[[Start, str], Any]


class Context(NamedTuple):
    run: TaskRun
    transport: Transport
    prompt: Callable[[Start], Any]
    reconnect_ms: float
    on_text: OnText | None
    wants_drafts: bool
    checkpoint: Callable[[Conversation], None]  # it has a new remote id, which must be saved
    unsent: set[str]  # the attempts whose answer has certainly not reached their agent
    abort: Callable[[Exception], None]  # stops the drive, which raises this error

    def prompt_for(self, start: Start) -> tuple[Any, list[Json]]:
        """The prompt as it was given, and as parts."""
        try:
            given = self.prompt(start)
        except Exception as error:
            raise Fault(withheld(error, start.attempt_id), "caller") from None
        try:
            return given, prompt_parts(given, "the prompt")
        except InputError as error:
            raise Fault(str(error), "caller") from None

    # An error in one of these two is the caller's, so it must not end the attempt.

    async def show(self, start: Start, text: str) -> None:
        if self.on_text and text:
            try:
                await called(self.on_text, start, text)
            except Exception as error:
                self.abort(error)

    def metered(self, meter: CostMeter, result: Any) -> float | None:
        try:
            return checks.optional(checks.amount)(meter(result), "the meter's cost")
        except Exception as error:
            self.abort(error)
            return None
