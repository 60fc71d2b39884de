"""Reads the project's Markdown pages."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED = re.compile(r"^ *```(.*)\n((?:.*\n)*?) *```$", re.MULTILINE)


@dataclass
class Block:
    where: str
    language: str
    text: str


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text()
        # Blocks become blank lines, so that the rest keeps its line numbers.
        self.prose = FENCED.sub(lambda match: "\n" * match[0].count("\n"), self.text)
        self.blocks = [Block(self.place(match), match[1], match[2]) for match in FENCED.finditer(self.text)]

    def place(self, match):
        line = match.string.count("\n", 0, match.start()) + 1
        return f"{self.path.relative_to(ROOT)}:{line}"


def project_files(pattern):
    folders = [path for path in ROOT.iterdir() if path.is_dir() and not path.name.startswith((".", "build"))]
    return sorted([*ROOT.glob(pattern), *(path for folder in folders for path in folder.rglob(pattern))])


def pages():
    return [Page(path) for path in project_files("*.md")]


def exit_with(complaints):
    sys.exit("\n".join(complaints) or None)
