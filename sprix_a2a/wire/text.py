"""An answer's text as pieces for a reader who is watching it arrive."""

from .secrets import Secrets


class TextStream:
    """Its pieces add up to the answer's text, unless the agent rewrites what was shown.

    Then it shows no more until `finish`, so that an answer begins again at most once.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._received: list[str] = []
        self._unshown = ""
        self._shown: list[str] = []
        self._is_rewritten = False

    @property
    def shown(self) -> str:
        return "".join(self._shown)

    def add(self, piece: str) -> None:
        if not self._is_rewritten:
            self._received.append(piece)
            self._unshown += piece

    def replace(self, text: str) -> None:
        """Take the whole text so far, as a snapshot gives it."""
        received = "".join(self._received)
        if text.startswith(received):
            self.add(text[len(received) :])
        else:
            self._is_rewritten = True

    def take(self) -> str:
        """The text that is new since the last call, with secrets withheld."""
        ready, unsafe = self._secrets.split(self._unshown)
        piece = ready.removesuffix("\n").removesuffix("\r")  # the answer may not keep a last one
        self._unshown = ready[len(piece) :] + unsafe
        self._shown += [piece] * bool(piece)
        return piece

    def finish(self, text: str) -> tuple[str, bool]:
        """The last piece of this finished text, and whether that piece begins the answer again."""
        shown, self._shown, self._unshown = self.shown, [text], ""
        return (text[len(shown) :], False) if text.startswith(shown) else (text, True)
