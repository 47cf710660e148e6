"""Substitutes snapshot copies for edited files that programs other than Python read."""

import os
import shutil
import uuid
from pathlib import Path

from grovetune.errors import InputError
from grovetune.trials.guest.snapshot_overlay import CONFIG_SUFFIXES, differs, list_copies
from grovetune.trials.launch import Launch


def find_edited_files(launch: Launch) -> dict[str, str]:
    """Return the snapshot's copy of each source file that now differs, by the file's real path."""
    return _select_edited(_list_source_copies(launch))


def _list_source_copies(launch: Launch) -> dict[str, str]:
    root = os.path.realpath(launch.folder or ".")
    return list_copies(launch.snapshot, root) if launch.snapshot else {}


def _select_edited(copies: dict[str, str]) -> dict[str, str]:
    return {path: copy for path, copy in copies.items() if differs(path, copy)}


class PinnedFiles:
    """A substitute is a hidden file beside the original, so paths relative to it keep working."""

    def __init__(self, launch: Launch) -> None:
        self._directory = os.path.realpath(launch.folder or ".")
        copies = _list_source_copies(launch)
        self._copies = {path: copy for path, copy in copies.items() if not copy.endswith(".py")}
        self._substitutes: list[Path] = []

    def substitute(self, argv: list[str]) -> list[str]:
        """Return ``argv`` with each edited file replaced by its copy.

        Raises ``InputError`` if an edited script is not an argument, and so cannot be replaced.
        """
        self.remove_substitutes()
        edited = _select_edited(self._copies)
        result, replaced = list(argv), set()
        for index, word in enumerate(argv if edited else ()):
            option, equals, value = word.rpartition("=")
            path = os.path.realpath(os.path.join(self._directory, value))
            # Python reads config files through the overlay, under their own names.
            if path in edited and not (path.endswith(CONFIG_SUFFIXES) and _runs_python(argv)):
                substitute = Path(path).with_name(f".{uuid.uuid4().hex[:8]}-{Path(path).name}")
                self._substitutes.append(Path(shutil.copy(edited[path], substitute)))
                result[index] = f"{option}{equals}{substitute}"
                replaced.add(path)
        for path in edited.keys() - replaced:
            if not path.endswith(CONFIG_SUFFIXES):
                raise InputError(
                    f"{path} has changed, and its snapshot cannot be substituted because another "
                    f"program runs it. Restore it from {edited[path]}, or run again with "
                    "--on-code-change keep or related"
                )
        return result

    def remove_substitutes(self) -> None:
        while self._substitutes:
            self._substitutes.pop().unlink(missing_ok=True)


def _runs_python(argv: list[str]) -> bool:
    return any(word.endswith(".py") or Path(word).name.startswith("python") for word in argv)
