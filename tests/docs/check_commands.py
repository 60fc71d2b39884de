"""Runs the docs' `console` blocks and compares their output, and checks `tilepp`'s options against the docs.

usage: check_commands.py BUILD_FOLDER [PAGE...]
"""

import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from pages import ROOT, Page, exit_with, pages

BUILD = Path(sys.argv[1]).resolve()
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([str(BUILD / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
    "TILEPP_DEVICE": "sim",
    "TILEPP_ARCH": "sm_90a",
}
COMMAND_AND_OUTPUT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
OPTION = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


def run(command, folder):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-c", command], cwd=folder, env=ENVIRONMENT, text=True, **streams)


def matches(shown, printed):
    """Spacing does not count, so that a page can wrap a long message. `...` stands for any text."""
    pattern = ".*".join(re.escape("".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(pattern, "".join(printed.split()))


def check_sessions(page):
    """A page's commands run in order, in a scratch folder that looks like a built checkout."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "samples").symlink_to(ROOT / "samples")
        Path(folder, "build").mkdir()
        Path(folder, "build", "default").symlink_to(BUILD)
        for block in (block for block in page.blocks if block.language == "console"):
            if not block.text.startswith("$ "):
                yield f"{block.where}: start each command with `$ `"
            for command, shown in COMMAND_AND_OUTPUT.findall(block.text):
                done = run(command, folder)
                if not matches(shown, done.stdout) or (done.returncode != 0) != ("error:" in shown):
                    yield f"{block.where}: `{command}` ended with status {done.returncode}, and printed:\n{done.stdout}"


@cache
def options_of(command):
    return set(OPTION.findall(" ".join(re.findall(r"^  (-\S+)", run(f"tilepp {command} --help", ROOT).stdout, re.M))))


def check_options_exist(page):
    for block in (block for block in page.blocks if block.language in ("sh", "text")):
        for command, rest in re.findall(r"^tilepp +([a-z]+)(.*)", block.text.replace("\\\n", " "), re.MULTILINE):
            for option in set(OPTION.findall(rest.partition(" -- ")[0])) - options_of(command):
                yield f"{block.where}: `tilepp {command}` has no option {option}"


def check_options_are_documented():
    documented = set(OPTION.findall(Page(ROOT / "docs" / "command.md").text)) | {"-h", "--help"}
    for command in re.findall(r"^  ([a-z]+)  ", run("tilepp --help", ROOT).stdout, re.MULTILINE):
        for option in options_of(command) - documented:
            yield f"docs/command.md: does not mention `tilepp {command} {option}`"


if __name__ == "__main__":
    chosen = [Page(Path(name).resolve()) for name in sys.argv[2:]] or pages()
    complaints = [found for page in chosen for check in (check_sessions, check_options_exist) for found in check(page)]
    exit_with([*complaints, *check_options_are_documented()])
