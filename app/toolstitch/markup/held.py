"""The text that waits for the finder's verdict, in its order."""

from toolstitch.model.budget import MemoryBudget


class HeldText:
    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        # What came before the latest blocks, and whether each piece is markup.
        self._earlier: list[tuple[str, bool]] = []
        # The latest blocks with the whitespace between them, and the prose since.
        self._blocks: list[str] = []
        self._prose: list[str] = []
        self.prose_length = 0

    @property
    def last_block(self) -> str:
        return self._blocks[-1] if self._blocks else ""

    def add_markup(self, text: str) -> None:
        self._budget.charge(len(text))
        prose = self._take_prose()
        if prose.strip():
            self._earlier += [("".join(self._blocks), True), (prose, False)]
            self._blocks = [text]
        else:
            self._blocks.append(prose + text)

    def add_prose(self, text: str) -> None:
        self._budget.charge(len(text))
        self._prose.append(text)
        self.prose_length += len(text)

    def end_prose_at(self, length: int) -> None:
        """The rest of the latest prose counts as markup."""
        prose = self._take_prose()
        self._prose = [prose[:length]]
        self.add_markup(prose[length:])

    def turn_into_prose(self) -> None:
        """The latest blocks are no markup after all."""
        self._earlier.append(("".join(self._blocks) + self._take_prose(), False))
        self._blocks = []

    def take_prose(self) -> str:
        """All of it, less whitespace that only follows a block. The markup stays."""
        last = self._take_prose()
        pieces = [text for text, is_markup in self._earlier if not is_markup]
        self._earlier = [(text, True) for text, is_markup in self._earlier if is_markup]
        if last.strip():
            self._earlier.append(("".join(self._blocks), True))
            self._blocks = []
            pieces.append(last)
        else:
            self._blocks.append(last)
        return "".join(pieces)

    def take_all(self) -> str:
        text = "".join([*(text for text, _ in self._earlier), *self._blocks, self._take_prose()])
        self._earlier, self._blocks = [], []
        return text

    def _take_prose(self) -> str:
        prose = "".join(self._prose)
        self._prose, self.prose_length = [], 0
        return prose
