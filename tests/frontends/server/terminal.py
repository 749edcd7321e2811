"""Uses `hutch shell` on a terminal as a person would, and exits with an error if that goes wrong."""

import os
import pty
import subprocess
import termios

keyboard, terminal = pty.openpty()
termios.tcsetwinsize(keyboard, (30, 100))
before = termios.tcgetattr(terminal)
shell = subprocess.Popen(["setsid", "--ctty", "hutch", "shell", "s"],
                         stdin=terminal, stdout=terminal, stderr=terminal)


def enter(keys, until):
    os.write(keyboard, keys)
    screen = b""
    while until not in screen:
        screen += os.read(keyboard, 4096)


enter(b"", b"$ ")
enter(b"stty size\r", b"30 100")
termios.tcsetwinsize(keyboard, (40, 120))
enter(b"until stty size | grep 12.; do sleep 0.01; done\r", b"40 120")
enter(b"sh -c 'echo $((6 * 7)); exec sleep 100'\r", b"42")
enter(b"\x03", b"$ ")
os.write(keyboard, b"exit 5\r")
assert shell.wait() == 5
assert termios.tcgetattr(terminal) == before
