"""What a job is run on, and what is recorded of it."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import tcw_plugin

_SOURCE = Path(tcw_plugin.__file__).parent
_PREFIX = f"{_SOURCE}/"


@dataclass
class Card:
    capability: int = 9  # below 8, any bf16 tensor on the device raises
    memory: int = 80 * 2**30  # bytes
    compiler: bool = False  # with one, torch.compile changes nothing; without, it fails as its backend would


class Frame(NamedTuple):
    file: str  # as in training/step.py
    function: str  # as in Stepper.step
    line: int


class Site(NamedTuple):
    what: str
    stack: tuple[Frame, ...]  # tcw's frames in that thread, the innermost first

    def __repr__(self):
        return f"{self.what} at " + (" < ".join("{0}:{2} {1}".format(*frame) for frame in self.stack[:3]) or "a test")


class Sites(Counter):
    """How often each Site was passed."""

    def under(self, *places):
        """Those with one of these files or functions anywhere in their stack."""
        names = _known(places)
        return Sites({site: n for site, n in self.items() if any(names & {f.file, f.function} for f in site.stack)})

    def outside(self, *places):
        return Sites(self - self.under(*places))

    def lines(self):
        """Counts by the innermost line alone, for reading."""
        lines = Counter()
        for site, count in self.items():
            lines[repr(Site(site.what, site.stack[:1]))] += count
        return lines


@dataclass
class Outcome:
    status: int | None = None
    messages: str = ""  # stdout and stderr
    value: Any = None  # what the function returned
    peak_memory: int = 0  # bytes on the device
    matmul_dtypes: set = field(default_factory=set)  # on the device, attention included
    waits: Sites = field(default_factory=Sites)  # where the host waited for the device's work
    unpinned: Sites = field(default_factory=Sites)  # non-blocking uploads that the driver would have to stage
    atomics: Sites = field(default_factory=Sites)  # sums whose order, and so whose last bits, CUDA would not repeat
    early_frees: Sites = field(default_factory=Sites)  # uses on a second stream that lacked a record_stream


# Those of this process's job.
CARD, OUTCOME = Card(), Outcome()


def here(what):
    stack, frame = [], sys._getframe()
    while frame := frame.f_back:
        if (code := frame.f_code).co_filename.startswith(_PREFIX):
            stack.append(Frame(code.co_filename.removeprefix(_PREFIX), code.co_qualname, frame.f_lineno))
    return Site(what, tuple(stack))


def _known(places):
    """Nothing is ever under a place that has been renamed, so a test would pass in vain."""
    texts = {str(path.relative_to(_SOURCE)): path.read_text() for path in _SOURCE.rglob("*.py")}
    for place in places:
        *owners, name = map(re.escape, place.replace(".<locals>", "").split("."))
        indent = " +" if owners else ""
        definition = "".join(rf"(class|def) {owner}\b.*" for owner in owners) + rf"^{indent}def {name}\("
        if place not in texts and not any(re.search(definition, text, re.S | re.M) for text in texts.values()):
            raise LookupError(f"tcw has no file or function {place}")
    return set(places)
