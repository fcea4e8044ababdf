"""What reference solutions steer with. It has the model's tools, and reads only what they show."""

import re
from typing import Self

from envserver import Agent, ToolError
from envserver_browser.account import EMAIL, PASSWORD

FIELD = "textbox|searchbox|spinbutton"
_MARKUP = re.compile(r'\[e\d+\] (?:\w+ "([^"]*)")?')


class Pilot:
    """Its methods raise ToolError if the page lacks what they need."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.text = ""
        """Of the whole page."""

    @classmethod
    async def start(cls, agent: Agent) -> Self:
        pilot = cls(agent)
        await pilot.do("look")
        return pilot

    async def do(self, tool: str, **arguments: object) -> None:
        """Takes the step, and gets past any trouble that the site then makes."""
        await self._call(tool, **arguments)
        while True:
            if self.has("button", "Reject optional cookies"):
                await self._call("click", ref=self.ref("button", "Reject optional cookies"))
            elif self.has("button|link", "Try again"):
                await self._call("click", ref=self.ref("button|link", "Try again"))
            elif self.has("heading", "Sign in"):
                await self._call("type", ref=self.ref(FIELD, "Email"), text=EMAIL)
                await self._call("type", ref=self.ref(FIELD, "Password"), text=PASSWORD, enter=True)
            else:
                return

    async def click(self, name: str, role: str = "link|button", near: str = "") -> None:
        await self.do("click", ref=self.ref(role, name, near))

    async def type(self, name: str, text: object, *, enter: bool = False) -> None:
        await self.do("type", ref=self.ref(FIELD, name), text=str(text), enter=enter)

    async def select(self, name: str, option: object) -> None:
        await self.do("select", ref=self.ref("combobox", name), option=str(option))

    async def fill_in(self, values: dict[str, str]) -> None:
        for name, value in values.items():
            await (self.select if self.has("combobox", name) else self.type)(name, value)

    async def submit(self, answer: object) -> None:
        await self.agent.call("submit", answer=str(answer))

    async def every_row(self) -> list[dict[str, str]]:
        """Of a table that goes on over several pages."""
        rows = self.rows()
        while self.has("link", "Next page"):
            await self.click("Next page")
            rows += self.rows()
        return rows

    def rows(self) -> list[dict[str, str]]:
        """Of the page's table, each by the names of the columns."""
        lines = re.findall(r"^ *(?:table.*?: )?row: (.*)", self.text, re.MULTILINE)
        table = [[_MARKUP.sub(r"\1", cell).strip() for cell in row.split(" | ")] for row in lines]
        return [dict(zip(table[0], cells, strict=False)) for cells in table[1:]]

    def read(self, pattern: str) -> str:
        """The pattern's group."""
        if found := re.search(pattern, self.text, re.MULTILINE):
            return found[1]
        raise ToolError(f"The page has nothing like {pattern!r}.")

    def has(self, role: str, name: str) -> bool:
        return re.search(rf'\b(?:{role}) "{re.escape(name)}"', self.text) is not None

    def ref(self, role: str, name: str, near: str = "") -> str:
        """Of the first such element on a line that also has the text `near`."""
        element = rf'\[(e\d+)\] (?:{role}) "{re.escape(name)}"'
        return self.read(rf"^(?=.*{re.escape(near)}).*?{element}")

    def refs(self, role: str) -> list[str]:
        return re.findall(rf"\[(e\d+)\] (?:{role})\b", self.text)

    async def _call(self, tool: str, **arguments: object) -> None:
        result = await self.agent.call(tool, **arguments)
        shown = result.model_dump()
        texts = {shown["part"]: result.text}
        for part in set(range(1, shown["parts"] + 1)) - set(texts):
            texts[part] = (await self.agent.call("look", part=part)).text
        self.text = "\n".join(text for _, text in sorted(texts.items()))
