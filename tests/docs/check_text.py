"""Checks the docs' quoted code, links and paths, and that they mention what users can call."""

import re
from functools import cache

from pages import ROOT, Page, exit_with, pages, project_files

SOURCES = {
    "cpp": ("*.h", "*.cpp", "*.cu"),
    "c": ("*.h", "*.c"),
    "cmake": ("CMakeLists.txt", "*.cmake"),
    "python": ("*.py",),
}
# check_commands.py takes the first two.
NOT_QUOTED = ("console", "sh", "text", "python tilelang")
ELISION = re.compile(r"^ *(?://|#) \.\.\.$", re.MULTILINE)


def without_spacing(code):
    return "\n" + "".join(" ".join(line.split()) + "\n" for line in code.splitlines() if line.strip())


@cache
def sources(language):
    return [without_spacing(path.read_text()) for pattern in SOURCES[language] for path in project_files(pattern)]


def is_quoted(code, source):
    start = 0
    for part in map(without_spacing, ELISION.split(code)):
        start = source.find(part, start)
        if start < 0:
            return False
        start += len(part) - 1
    return True


def check_blocks(page):
    for match in re.finditer("```|~~~", page.prose):
        yield f"{page.place(match)}: open and close a block with three backticks, on lines of their own"
    for block in page.blocks:
        if block.language in NOT_QUOTED:
            continue
        if block.language not in SOURCES:
            yield f"{block.where}: mark this block as one of: {', '.join([*SOURCES, *NOT_QUOTED])}"
        elif not any(is_quoted(block.text, source) for source in sources(block.language)):
            yield (
                f"{block.where}: no source file has these lines. Quote a sample as it stands, "
                "or put the code in a test in tests/docs/examples_test.cpp"
            )


def anchors(path):
    headings = re.findall(r"^#+ (.*)", Page(path).prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links(page):
    for match in re.finditer(r"`[^`]*`|\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.prose):
        file, anchor = match.groups()
        if file is None:
            continue
        target = page.path.parent / file if file else page.path
        if not target.exists():
            yield f"{page.place(match)}: {file} does not exist"
        elif anchor and anchor not in anchors(target):
            yield f"{page.place(match)}: {target.name} has no heading #{anchor}"


def check_paths(page):
    folders = "|".join(re.escape(path.parent.name) for path in ROOT.glob("*/CMakeLists.txt"))
    for match in re.finditer(rf"(?<![\w/.-])(?:{folders}|docs|include|scripts)/[\w/.*-]*[\w*]", page.text):
        if not any(ROOT.glob(match[0])):
            yield f"{page.place(match)}: {match[0]} does not exist"


def public_names():
    """The operations of `T`, and the fields of the structs of options."""
    for path in ("frontend/operations.h", "include/tilepp/dsl.h", "include/tilepp/library.h"):
        yield from re.findall(r" X\((?!function|name)(\w+)", (ROOT / path).read_text())
    for path in ROOT.glob("include/**/*.h"):
        for fields in re.findall(r"^struct \w+Options {(.*?)^};", path.read_text(), re.MULTILINE | re.DOTALL):
            yield from re.findall(r"^  \w[^=;\n]* (\w+)(?: = [^;]*)?;", fields, re.MULTILINE)


def check_coverage():
    spans = " ".join(span for page in pages() for span in re.findall(r"`[^`]*`", page.prose))
    for name in sorted(set(public_names()) - set(re.findall(r"\w+", spans))):
        yield f"docs: no page mentions `{name}`"


if __name__ == "__main__":
    checks = (check_blocks, check_links, check_paths)
    exit_with([*(found for page in pages() for check in checks for found in check(page)), *check_coverage()])
