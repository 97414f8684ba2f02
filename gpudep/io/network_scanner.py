"""A scanner for BIF and domain files, whose errors include the line number."""

import re

from gpudep.errors import InputError
from gpudep.io.text import read_text
from gpudep.runtime.file_names import FilePath

QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
INTERVAL = r'[\[(][^()\[\]{};"\n]*+[\])]'  # Such as (0, 5], which other writers leave unquoted.
_PROPERTY_LINE = rf'(?m:^|(?<=[{{;]))[ \t]*+property\s(?:[^";\n]|{QUOTED})*+;'
_LITERAL_OR_COMMENT = re.compile(
    rf'{QUOTED}|"[^\n]*|{_PROPERTY_LINE}|://|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)'
)
_WORD = re.compile(rf'{QUOTED}|(?:{INTERVAL}|[^\s,"])+')
_SPACE = re.compile(r"\s*")


def build_text_pattern(symbols: str) -> str:
    """Return a pattern for text in which `symbols` occur only inside quotes."""
    return rf'(?:[^"{re.escape(symbols)}]++|{QUOTED})*+'


def compile_tokens(*parts: str) -> re.Pattern[str]:
    """Compile a pattern for the sequence `parts`, separated by optional whitespace."""
    return re.compile(r"\s*+".join(["", *parts]))


def remove_quotes(text: str) -> str:
    text = text.strip()
    if not re.fullmatch(QUOTED, text):
        return text
    return re.sub(r'\\([\\"n])', lambda escape: escape[1].replace("n", "\n"), text[1:-1])


def split_names(text: str, count: int | None = None) -> list[str]:
    """Split a list at commas, or also at spaces if that does not yield `count` names."""
    if '"' not in text:
        names = [name.strip() for name in text.split(",")]
        if all(names) and (len(names) == count or (count is None and len(names) > 1)):
            return names
    return [remove_quotes(word) for word in _WORD.findall(text)]


class Scanner:
    """A position in a file's text, with the comments removed."""

    def __init__(self, path: FilePath, encoding: str) -> None:
        self._path = path
        self._text = _LITERAL_OR_COMMENT.sub(_erase_comment, read_text(path, encoding)).rstrip()
        self._end = 0
        self.position = 0  # Where the latest match starts.

    @property
    def is_finished(self) -> bool:
        return self._end == len(self._text)

    def accept_token(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self._text, self._end)
        if match:
            self.position, self._end = match.span()
        return match

    def expect_token(self, pattern: re.Pattern[str], description: str) -> re.Match[str]:
        if match := self.accept_token(pattern):
            return match
        rest = self._text[self._end :].lstrip()
        actual = repr(rest.partition("\n")[0][:40]) if rest else "the end of the file"
        hint = "" if ";" in rest else " Is the file truncated?"
        raise self.make_error(f"expected {description}, but found {actual}.{hint}", self._end)

    def make_error(self, problem: str, position: int | None = None) -> InputError:
        space = _SPACE.match(self._text, self.position if position is None else position)
        line = 1 + self._text.count("\n", 0, space.end() if space else 0)
        return InputError(f"{self._path}, line {line}: {problem}")


def _erase_comment(match: re.Match[str]) -> str:
    token = match[0]
    # Keep an unclosed comment, so that it is reported instead of hiding statements.
    if token[0] != "/" or (token[1] == "*" and not token[2:].endswith("*/")):
        return token
    return " " + "\n" * token.count("\n")
