"""The included files of the compiled module say truly which of the others they use."""

import re
from pathlib import Path

import pytest

CORE = Path(__file__).parents[1] / "src" / "fastlin" / "_core"
ORDER = re.findall(r'^include "(\w+)\.pxi"', (CORE / "kernels.pyx").read_text("utf-8"), re.M)
TEXTS = {file.stem: file.read_text("utf-8") for file in CORE.glob("*.pxi")}


def code_of(text):
    return re.sub(r'""".*?"""|"[^"\n]*"|#[^\n]*', "", text, flags=re.S)


def defined_names(text):
    """The functions, types and constants at the top level of a file."""
    code = code_of(text)
    names = re.findall(r"^(?:cdef )?(?:class|struct|union) (\w+)", code, re.M)
    names += re.findall(r"^c?p?def (?!class)[\w* ]*?(\w+)\(", code, re.M)
    for block in re.findall(r"^cdef (?:enum|extern).*\n((?: .*\n|\n)+)", code, re.M):
        # A declaration's name comes before a bracket, an equals sign, a comma or the line's end.
        names += re.findall(r"(\w+)(?:\(.*| =.*|,|$)", block, re.M)
    return set(names)


def mentioned_names(text):
    """Calls, and the capitalised names of types and constants. Attributes do not count."""
    return set(re.findall(r"(?<![.\w])(?<! def )([A-Z]\w*|\w+(?=\())", code_of(text)))


DEFINED = {name: defined_names(text) for name, text in TEXTS.items()}


def used_files(name):
    foreign = mentioned_names(TEXTS[name]) - DEFINED[name]
    return [other for other in ORDER if foreign & DEFINED[other]]


def test_names_are_read_from_code_alone():
    text = (
        "cdef enum:\n    SIZE = 2 * OTHER  # Comment\n\n"
        "cdef inline double* first(Thing x) noexcept nogil:\n"
        '    """Not hidden(x)."""\n'
        "    cdef Kind local = second(x.method())\n"
    )
    assert defined_names(text) == {"SIZE", "first"}
    assert mentioned_names(text) == {"SIZE", "OTHER", "first", "Thing", "Kind", "second"}


def test_every_file_is_included_once():
    assert sorted(ORDER) == sorted(TEXTS)


@pytest.mark.parametrize("name", ORDER)
def test_a_file_uses_only_earlier_ones_so_there_is_no_cycle(name):
    assert set(used_files(name)) <= set(ORDER[: ORDER.index(name)])


@pytest.mark.parametrize("name", ORDER)
def test_the_opening_comment_names_the_files_that_are_used(name):
    *job, uses = TEXTS[name].split("\n\n")[0].splitlines()
    assert job
    assert uses == f"# Uses: {', '.join(used_files(name)) or 'no other file'}."
