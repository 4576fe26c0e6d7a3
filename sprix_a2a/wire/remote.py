"""The remote task, assembled from every response, and the run events that follow from it."""

from dataclasses import dataclass, field

from sprix_sage import Completed, Failed, InputError, Progress, Waiting
from sprix_sage.model.fields import Amount, Count, Fraction, Id
from sprix_sage.model.value import Json, Value

from .content import Content, Parts
from .parts import has_content, refuse_unread, text_of
from .responses import INTERRUPTED, TERMINAL, Message, Response, State

RunEvent = Progress | Waiting | Completed | Failed

# Where drafts are wanted, one is reported each time the count of chunks has grown by this factor.
# An agent that streams 10,000 tokens then gives about 80 drafts, not 10,000.
_GROWTH_TO_REPORT = 1.1
# An agent may take an answer and leave its question up while it works. After this many polls the
# question stands again: about two minutes if its timestamp proves it to be the old one...
_ECHOES_IF_DATED = 60
# ...and about two seconds if it may have been asked anew, or the agent has replied since.
_ECHOES = 5


@dataclass(slots=True)
class RemoteTask(Value):
    """Unlike most values it changes, but only its own exchange ever holds it."""

    attempt_id: Id
    task_id: Id | None = None
    context_id: str | None = None
    state: State = State.UNKNOWN
    timestamp: str = ""
    status_text: str = ""
    error: str = ""  # the last one, which may be all that explains a failure
    cause: str = "work"  # that this error gives
    content: Content = field(default_factory=Content)
    chunks_reported: Count = 0
    fraction: Fraction | None = None
    cost: Amount | None = None
    is_billed: bool = False  # whether `cost` is the final one, and no report from midway
    answer: Parts = field(default_factory=list)  # to the question; given, and not yet accepted
    echoes: Count | None = None  # sights of the question since its answer was accepted
    has_replied: bool = False  # whether a bare message has come since then

    @property
    def is_settled(self) -> bool:
        return self.state in TERMINAL

    @property
    def is_waiting(self) -> bool:
        return self.state in INTERRUPTED and self.echoes is None

    @property
    def lacks_question(self) -> bool:
        return self.is_waiting and not self.status_text

    @property
    def lacks_reason(self) -> bool:
        return self.state in (State.FAILED, State.REJECTED) and not (self.status_text or self.error)

    @property
    def may_lack_answer(self) -> bool:
        """Whether it completed with neither an artifact nor a closing word."""
        has_answer = self.content.has_artifact or self.status_text
        return self.state is State.COMPLETED and bool(self.task_id) and not has_answer

    def to_dict(self) -> Json:
        saved, secrets = Value.to_dict(self), self.content.secrets
        if not secrets:
            return saved
        if self.state is not State.COMPLETED:  # then what it said last is a reason, and no answer
            saved["content"]["said"] = secrets.data(saved["content"]["said"], is_reason=True)
        return saved | {key: secrets.data(saved[key]) for key in ("task_id", "context_id")}

    def handle(
        self,
        response: Response,
        *,
        to_answer: bool = False,
        to_send: bool = False,
        with_drafts: bool = True,
    ) -> tuple[RunEvent, ...]:
        """Fold in a response, or raise `InputError` and change nothing.

        `to_answer` says that it replies to the send of `answer`. `to_send` says that it came on
        one of this attempt's own sends, so that it is about this attempt whatever id it carries.
        """
        is_foreign = bool(self.task_id) and response.task_id not in (None, self.task_id)
        self._vet(response, is_foreign and not to_send)
        if is_foreign and not self.is_settled and (response.kind == "task" or self.answer):
            self._move_to(response)
        cost = _if_higher(response.report.cost, self.cost)
        self.cost = self.cost if cost is None else cost
        if self.is_settled:
            if response.kind == "task" and response.state is self.state:
                self.content.take(response)  # the stored task may hold what its stream did not
            return () if cost is None else (Progress(self.attempt_id, cost=cost),)
        if response.kind == "error":
            return self._refused(response)
        if response.kind == "message" and not self.task_id:
            response = response._replace(state=State.COMPLETED)

        self.task_id = self.task_id or response.task_id
        self.context_id = self.context_id or response.context_id
        self.content.take(response)
        is_new = self._take_status(response, to_answer)
        report = response.report
        if report.cost is not None:
            # A task keeps the last report that it got. One from midway counts, but is not final.
            is_closing = self.is_settled and (cost is not None or not response.may_be_old)
            self.is_billed |= report.fraction == 1.0 or (is_closing and report.fraction is None)
        if not self.is_settled:
            return self._under_way(response, is_new, cost, with_drafts)
        return self._ending(cost)

    def question(self) -> Waiting | None:
        return Waiting(self.attempt_id, self.reason()) if self.is_waiting else None

    def ending(self) -> tuple[RunEvent, ...]:
        """A settled task's last events, whichever of the earlier ones the run has missed."""
        return self._ending(self.cost)

    def _move_to(self, response: Response) -> None:
        """Follow a new task, which some servers start for an answer."""
        self.task_id, self.context_id = response.task_id, response.context_id
        self.state, self.timestamp, self.status_text = State.SUBMITTED, "", ""
        self.content.clear()

    def _vet(self, response: Response, is_misdirected: bool) -> None:
        if is_misdirected:
            raise InputError(
                f"the response is about the task {response.task_id!r}, "
                f"but attempt {self.attempt_id!r} is the task {self.task_id!r}"
            )
        if response.state is State.COMPLETED and response.unread and not self.is_settled:
            said = response.message or response.earlier or self.content.said
            made = any(has_content(artifact["parts"]) for artifact in response.artifacts)
            if not (said or made or self.content.has_artifact):
                refuse_unread(response.unread, "the completed task")

    def _refused(self, response: Response) -> tuple[RunEvent, ...]:
        """Once there is a task, an error is about one call, and the task may well go on."""
        self.error, self.cause = self.content.secrets.reason(response.error), response.cause
        if self.task_id:
            return ()
        self.state = State.FAILED
        return self._ending(None)

    def _take_status(self, response: Response, to_answer: bool) -> bool:
        """Whether the status is new. An unknown state says nothing, so the last one stands."""
        is_accepted = to_answer and bool(self.answer)
        if is_accepted:
            self.answer, self.echoes, self.has_replied = [], 0, False
        if response.state is State.UNKNOWN:
            self.has_replied |= self.echoes is not None and response.kind == "message"
            return is_accepted

        text = self._shown(response.message)
        if (response.state, text) != (self.state, self.status_text):
            self.answer = []  # its question is gone
        elif response.timestamp == self.timestamp and (response.kind == "task" or self.timestamp):
            return self._take_echo() or is_accepted
        self.state, self.timestamp, self.status_text = response.state, response.timestamp, text
        self.echoes = None
        return True

    def _shown(self, message: Message | None) -> str:
        if not message:
            return ""
        content = self.content
        parts = content.secrets.parts(message.parts, content.said_before)
        return content.secrets.reason(text_of(parts))

    def _take_echo(self) -> bool:
        """Whether a question that was answered has now been seen too often to be an echo."""
        if self.echoes is None:
            return False
        self.echoes += 1
        if self.echoes <= (_ECHOES if self.has_replied or not self.timestamp else _ECHOES_IF_DATED):
            return False
        if self.has_replied:  # that message was all that the agent had to say
            self.state = State.COMPLETED
        self.echoes = None
        return True

    def _under_way(
        self, response: Response, is_new: bool, cost: float | None, with_drafts: bool
    ) -> tuple[RunEvent, ...]:
        # A lower fraction would make a move look cheaper than it is.
        fraction = _if_higher(response.report.fraction, self.fraction)
        self.fraction = self.fraction if fraction is None else fraction

        content = self.content
        is_pause = response.kind == "task" or (is_new and self.is_waiting)
        has_grown = content.chunks > self.chunks_reported * (1.0 if is_pause else _GROWTH_TO_REPORT)
        output = None
        if has_grown:
            output, self.chunks_reported = content.draft() if with_drafts else None, content.chunks
        elif with_drafts and is_new and response.kind == "message":
            output = content.answer()  # the reply to an answer may be the result

        progress = Progress(self.attempt_id, fraction, cost=cost, output=output)
        # Whatever an agent sends unasked is a sign of life. An unchanged answer to a poll is not.
        if is_new or has_grown or response.kind != "task" or progress != Progress(self.attempt_id):
            return self._with_question(progress)
        return ()

    def _with_question(self, progress: Progress) -> tuple[RunEvent, ...]:
        if not (question := self.question()):
            return (progress,)
        before = (progress,) if progress != Progress(self.attempt_id) else ()
        return (*before, question)  # last, since progress ends a wait

    def _ending(self, new_cost: float | None) -> tuple[RunEvent, ...]:
        final = self.cost if self.is_billed else None
        is_floor = new_cost is not None and not self.is_billed
        floor = (Progress(self.attempt_id, cost=new_cost),) if is_floor else ()
        if self.state is State.COMPLETED:
            return (*floor, Completed(self.attempt_id, cost=final, output=self.content.answer()))
        draft, cause = self.content.draft(), self._cause_of_failure()
        return (*floor, Failed(self.attempt_id, self.reason(), final, draft, cause=cause))

    def _cause_of_failure(self) -> str:
        if self.state is State.REJECTED:
            return "refused"
        # An agent whose code crashes ends its stream with an error, and fails its task in silence.
        has_crashed = self.state is State.FAILED and self.cause == "lost" and not self.status_text
        return self.cause if has_crashed or not self.task_id else "work"

    def reason(self) -> str:
        """The state, with the question or the failure in the agent's words, wherever they were."""
        if not self.task_id:
            return self.error
        detail = self.status_text or (self.error if self.state is State.FAILED else "")
        if not detail and self.state is not State.CANCELED:
            detail = text_of(self.content.last_message())
        if not detail and self.state in INTERRUPTED:
            detail = text_of(self.content.last_part())
        detail = self.content.secrets.reason(detail)
        return f"{self.state.value}: {detail}" if detail else self.state.value


def _if_higher(figure: float | None, before: float | None) -> float | None:
    return figure if figure is not None and (before is None or figure > before) else None
