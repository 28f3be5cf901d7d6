"""The file format: a NumPy ``.npz`` archive of arrays, one of which is a JSON description.

Nothing in a file is executed: it can name only the types that the reader is given.
"""

import inspect
import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Mapping
from enum import EnumType
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ._backend import Array, is_foreign, is_sparse, to_numpy

FORMAT, VERSION = "logreg_xp", 4


#: Labels and parameters that are stored as plain parts: each type's module, and how to take a value apart.
AS_PARTS: dict[str, tuple[str, Callable[[Any], tuple[Any, ...]]]] = {
    "date": ("datetime", lambda value: (value.isoformat(),)),
    "datetime": ("datetime", lambda value: (value.isoformat(),)),
    "time": ("datetime", lambda value: (value.isoformat(),)),
    "timedelta": ("datetime", lambda value: (value.days, value.seconds, value.microseconds)),
    "Decimal": ("decimal", lambda value: (str(value),)),
    "Fraction": ("fractions", lambda value: (str(value),)),
    "UUID": ("uuid", lambda value: (str(value),)),
    "bytes": ("builtins", lambda value: (list(value),)),
    "Interval": ("pandas", lambda value: (value.left, value.right, value.closed)),
    "Period": ("pandas", lambda value: (value.start_time, value.freqstr)),
    "Series": ("pandas", lambda value: (value.to_numpy(), list(value.index))),
    "Timedelta": ("pandas", lambda value: (value.to_timedelta64(),)),
    "Timestamp": ("pandas", lambda value: (value.isoformat(),)),
}


def from_parts(name: str, parts: tuple[Any, ...]) -> Any:
    kind = getattr(import_module(AS_PARTS[name][0]), name)
    return kind.fromisoformat(*parts) if name in ("date", "datetime", "time") else kind(*parts)


class UnstorableError(TypeError):
    pass


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, tuple):
        return record._asdict()  # type: ignore[attr-defined]
    held = vars(record) | getattr(record, "cvargs", {})  # Repeated splitters keep n_splits there.
    return {name: held[name] for name in inspect.signature(type(record)).parameters}


class Archive:
    """The arrays of one file, and the ``types`` that it may hold besides plain values and containers."""

    def __init__(self, types: tuple[type, ...], arrays: Any = None) -> None:
        self.types, self.arrays = {kind.__name__: kind for kind in types}, {} if arrays is None else arrays

    def describe(self, value: Any) -> Any:
        """``value`` as JSON: plain values as they are, and any other as ``[type, content]``."""
        if self.types.get((kind := type(value)).__name__) is kind:
            return [kind.__name__, value.name if isinstance(kind, EnumType) else self.describe(_fields(value))]
        if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
            value = value.item()
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, (list, tuple, range)):
            return ["list" if isinstance(value, list) else "tuple", [self.describe(item) for item in value]]
        if isinstance(value, Mapping):
            return ["dict", [[self.describe(key), self.describe(item)] for key, item in value.items()]]
        if kind.__name__ in AS_PARTS and kind.__module__.partition(".")[0] == AS_PARTS[kind.__name__][0]:
            return [kind.__name__, self.describe(AS_PARTS[kind.__name__][1](value))]
        if is_sparse(value):
            return ["sparse", self.describe(((value.data, value.indices, value.indptr), value.shape))]
        if not (hasattr(value, "__array__") or is_foreign(value)):
            raise UnstorableError(f"A {kind.__name__} cannot be stored without pickle.")
        array: Array = to_numpy(value)
        if array.dtype == object:
            return self.describe(array.tolist()) if array.ndim != 1 else ["objects", self.describe(array.tolist())]
        name = f"arr_{len(self.arrays)}"
        self.arrays[name] = array
        return ["array", name]

    def restore(self, node: Any) -> Any:
        """The inverse of `describe`."""
        if not isinstance(node, list):
            return node
        name, content = node
        match name:
            case "array":
                return self.arrays[content][()]
            case "list" | "tuple":
                items = [self.restore(item) for item in content]
                return items if name == "list" else tuple(items)
            case "dict":
                return {self.restore(key): self.restore(item) for key, item in content}
            case "objects":
                return np.fromiter(self.restore(content), object)
            case "sparse":
                from scipy.sparse import csr_array

                parts, shape = self.restore(content)
                matrix = csr_array(parts, shape=shape)
                matrix.check_format(full_check=True)
                return matrix
        if name in AS_PARTS:
            return from_parts(name, self.restore(content))
        kind: Any = self.types[name]
        return kind[content] if isinstance(kind, EnumType) else kind(**self.restore(content))

    def write(self, path: str | os.PathLike[str], body: dict[str, Any]) -> None:
        """Store the described ``body``. A failure leaves the old file whole."""
        header = np.frombuffer(json.dumps({"format": FORMAT, "version": VERSION} | body).encode(), np.uint8)
        target = Path(path).resolve()
        draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot save {path}: the folder {target.parent} does not exist.")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                np.savez_compressed(file, **self.arrays, header=header)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _check_members(members: Any) -> None:
    """Verify each member's CRC. NumPy reads only as many bytes as an array's header declares, which can skip that."""
    for member in members.infolist():
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} has the unexpected compression method {member.compress_type}")
    if (name := members.testzip()) is not None:
        raise ValueError(f"{name} fails its checksum")


def read(path: str | os.PathLike[str], types: tuple[type, ...], build: Callable[[Archive, dict[str, Any]], Any]) -> Any:
    """``build(archive, header)`` of a file, or a ``ValueError`` that says what is wrong with it."""
    with open(path, "rb") as file:
        try:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            _check_members(arrays.zip)
            header = json.loads(arrays["header"].tobytes())
            version = {FORMAT: header["version"]}[header["format"]]
            if version <= VERSION:
                return build(Archive(types, arrays), header)
        except (
            zipfile.BadZipFile,
            zlib.error,
            ArithmeticError,
            AttributeError,
            EOFError,
            LookupError,
            MemoryError,  # An array may declare any size.
            NotImplementedError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(f"{path} is not a logreg_xp model, or is truncated or damaged ({error}).") from error
    raise ValueError(f"{path} has format version {version}, newer than this release's {VERSION}: upgrade logreg_xp.")
