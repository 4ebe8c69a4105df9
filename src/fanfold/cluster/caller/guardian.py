"""Runs mpiexec for as long as its standard input is open, which is as long as the caller lives.

It is a script that needs only the standard library. Its arguments are a folder and a command. At the end
it removes the folder, and the ranks' shared memory, to which they have put links in it.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import threading

_GRACE_SECONDS = 3


def main(folder: str, command: list[str]) -> int:
    launcher = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_with_caller() -> None:
        os.read(0, 1)
        launcher.terminate()
        threading.Event().wait(_GRACE_SECONDS)
        launcher.kill()

    threading.Thread(target=end_with_caller, daemon=True).start()
    status = launcher.wait()
    with contextlib.suppress(OSError):
        for link in filter(os.DirEntry.is_symlink, os.scandir(folder)):
            with contextlib.suppress(OSError):
                os.unlink(os.readlink(link))
    shutil.rmtree(folder, ignore_errors=True)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
