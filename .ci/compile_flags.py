"""Reads how a build compiles each of the project's sources."""

import json
import re
import shlex
from pathlib import Path


def flags_by_file(build_dir: Path) -> dict[Path, list[str]]:
    """The project's sources, with the flags that change their meaning."""
    files: dict[Path, list[str]] = {}
    for entry in json.loads((build_dir / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in command if word.startswith(("-I", "-isystem", "-D"))]
        file = Path(entry["file"])
        is_batch = file.parent.name == "Unity"
        for name in re.findall(r'#include "(.*)"', file.read_text()) if is_batch else [file]:
            path = Path(name).resolve()
            if path.suffix == ".cpp" and not path.is_relative_to(build_dir):
                files.setdefault(path, flags)
    return files
