"""tcw's files of tensors: safetensors, with a versioned JSON header. Reading one runs no code from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.files import atomic_output

FORMAT_VERSION = 1


def write_archive(path: Path, kind: str, header: str, groups: Mapping[str, Mapping[str, Tensor]]) -> None:
    """Replace `path` in one move."""
    tensors = {
        f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    with atomic_output(path, overwrite=True) as draft:
        try:
            save_file(tensors, draft, {"tcw": f"{kind} {FORMAT_VERSION} {header}"})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        # safetensors makes private files; the folder beside it shows what the user's umask allows.
        draft.chmod(path.parent.stat().st_mode & 0o666)


class Archive:
    """Tensors are read only when their group is asked for."""

    def __init__(self, path: Path, kind: str) -> None:
        if not path.is_file():
            raise TcwError(f"There is no {kind} at {path}.")
        try:
            self._file: Any = safe_open(path, framework="pt")
        except (SafetensorError, OSError) as error:
            raise TcwError(f"{path} is cut off, or is not a tcw {kind} ({error}).") from None
        found, _, rest = (self._file.metadata() or {}).get("tcw", "").partition(" ")
        version, _, self.header = rest.partition(" ")
        if found != kind or not version.isdecimal():
            raise TcwError(f"{path} is a safetensors file, but not a tcw {kind}.")
        if int(version) > FORMAT_VERSION:
            raise TcwError(f"{path} has format version {version}; this tcw reads up to {FORMAT_VERSION}. Upgrade tcw.")

    def group(self, group: str) -> dict[str, Tensor]:
        prefix, keys = f"{group}/", self._file.keys()
        return {key.removeprefix(prefix): self._file.get_tensor(key) for key in keys if key.startswith(prefix)}
