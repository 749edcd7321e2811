"""Divides C++ sources into batches that can be included into one file, for clang-tidy.

Most of a file's cost is the headers and templates that it shares with its neighbours. Two files
that define the same private name cannot share a batch. The names are found by their place in
formatted code, so a clash can be missed; `tidy` then splits the batch.
"""

import re
from collections import defaultdict
from pathlib import Path

# A type, function or variable that an unindented line declares, with a function's parameters.
DECLARATION = re.compile(
    r"^(?!namespace |using namespace |template |TEST_CASE|static_assert)"
    r"(?:(?:class|struct|enum class|enum|using|concept) (\w+)\b(?!::)"
    r"|[A-Za-z\[][^=({\n]*?[ *&](\w+)(?:(\([^)]*)|(?:\[\w*\])?(?:[{;]| =)))",
    re.MULTILINE,
)
PARAMETER_NAME = re.compile(r"\s*\w+\s*(=[^,]*)?(?=,|$)|\bconst\b|[&\s]")

# A macro defined before an #include may configure a header, which only its first reader would see.
ALONE = re.compile(r"^#define .*\n(#.*\n|\n)*#include", re.MULTILINE)


class Batch:
    def __init__(self):
        self.files = []
        self.signatures = defaultdict(set)

    def clashes(self, names):
        """Functions may share a name if their parameters differ. Nothing else may."""
        return any(name in self.signatures and
                   (signature is None or self.signatures[name] & {signature, None})
                   for name, signature in names)

    def add(self, file, names):
        self.files.append(file)
        for name, signature in names:
            self.signatures[name].add(signature)


def batches_of(files, most, renamed=()):
    """`renamed` holds the names that cannot clash, since the caller makes them differ."""
    batches, alone = [], []
    for file in files:
        text = Path(file).read_text(encoding="utf-8")
        if ALONE.search(text):
            alone.append([file])
            continue
        names = {(kind or name, name != "main" and PARAMETER_NAME.sub("", parameters) or None)
                 for kind, name, parameters in DECLARATION.findall(text) if name not in renamed}
        batch = next((b for b in batches if len(b.files) < most and not b.clashes(names)), None)
        if batch is None:
            batches.append(batch := Batch())
        batch.add(file, names)
    return [batch.files for batch in batches] + alone
