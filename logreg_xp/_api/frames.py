"""Reading the columns of a pandas frame and those of an Arrow table, and any other table's through narwhals."""

from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, is_single
from .inputs import as_numbers, column_names, decode_arrow, is_missing, name_column, replace_missing


class Factor(NamedTuple):
    """A column as its distinct ``values``, and each row's place among them: -1 if it is missing."""

    codes: Array
    values: list[Any]
    declared: bool = False  # as a category
    ordered: bool = False  # with its levels, in this order


class Columns:
    """The columns of a NumPy array, and what all tables share."""

    def __init__(self, table: Any) -> None:
        self.table, self.names, self.n = table, column_names(table), table.shape[0]

    def column(self, index: int) -> Any:
        return self.table[:, index]

    def is_single(self, indices: list[int]) -> bool:
        return False

    def numbers(self, indices: list[int], order: Any = "F") -> Any:
        """These columns as a matrix."""
        array = np.empty((self.n, len(indices)), np.float32 if self.is_single(indices) else np.float64, order)
        for place, index in enumerate(indices):
            array[:, place] = as_numbers(self.column(index), f"X's {name_column(self.names, index)}")
        return array

    def textual(self) -> list[int]:
        """The columns that may be categories."""
        return []

    def factor(self, index: int, every: bool = True) -> Factor:
        """Unless ``every`` declared level is wanted, it may leave out those without rows."""
        places: dict[Any, int] = {}
        values = replace_missing(self.column(index).tolist())
        codes = [-1 if value is None else places.setdefault(value, len(places)) for value in values]
        return Factor(np.array(codes), list(places))


def _is_arrow_text(arrow_type: Any) -> bool:
    """Whether a column of this Arrow type may be a category."""
    from pyarrow import types

    arrow_type = arrow_type.value_type if types.is_run_end_encoded(arrow_type) else arrow_type
    tests = types.is_string, types.is_large_string, types.is_string_view, types.is_dictionary
    return any(test(arrow_type) for test in tests)


def _factorize_arrow(column: Any, has_declared_order: bool = False) -> Factor:
    """An Arrow column. Each chunk may have its own dictionary, and a dictionary may hold nulls and duplicates."""
    import pyarrow as pa

    declared, codes_by_value, parts = pa.types.is_dictionary(column.type), dict[Any, int](), []
    chunks = (column if declared else decode_arrow(column).dictionary_encode()).chunks
    previous, codes = None, np.zeros(0)
    for chunk in chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous, values = chunk.dictionary, [*chunk.dictionary.to_pylist(), None]
            codes = np.array(
                [-1 if is_missing(v) else codes_by_value.setdefault(v, len(codes_by_value)) for v in values]
            )
        parts.append(codes.take(chunk.indices.cast(pa.int64()).fill_null(-1)))
    return Factor(
        np.concatenate(parts), list(codes_by_value), declared, declared and (has_declared_order or column.type.ordered)
    )


class _Pandas(Columns):
    def __init__(self, table: Any) -> None:
        super().__init__(table)
        self.dtypes = list(table.dtypes)

    def column(self, index: int) -> Any:
        column = self.table[self.names[index]] if self.table.columns.is_unique else self.table.iloc[:, index]  # type: ignore[index]
        if hasattr(self.dtypes[index], "pyarrow_dtype"):
            return column.array.__arrow_array__()
        return column.array if isinstance(self.dtypes[index], np.dtype) else column

    def is_single(self, indices: list[int]) -> bool:
        dtypes = {getattr(self.dtypes[index], "numpy_dtype", self.dtypes[index]) for index in indices}
        return bool(dtypes) and all(isinstance(dtype, np.dtype) and is_single(dtype) for dtype in dtypes)

    def numbers(self, indices: list[int], order: Any = "F") -> Any:
        kinds = {self.dtypes[index] for index in indices}
        if len(indices) == len(self.dtypes) and kinds in ({np.dtype("f8")}, {np.dtype("f4")}):
            return np.asarray(self.table)  # A view, where the frame is one block.
        stored = any(hasattr(kind, "fill_value") for kind in kinds) and self._sparse(np.array(indices))
        return super().numbers(indices, order) if stored is False else stored

    def _sparse(self, indices: Array) -> Any:
        """Columns that are mostly sparse as a SciPy matrix, and False for others."""
        from scipy import sparse

        fills = [getattr(self.dtypes[index], "fill_value", 1) for index in indices]
        for index in indices[[is_missing(fill) for fill in fills]]:
            if self.column(index).sparse.density < 1:
                raise ValueError(
                    f"X contains NaN in {name_column(self.names, index)}, as that is its fill value. "
                    "If the gaps are zeros, say so with X.fillna(0)."
                )
        zeros = np.array([isinstance(fill, (Real, np.bool_)) and fill == 0 for fill in fills])
        if zeros.mean() < 0.5:
            return False
        part = self.table.iloc[:, indices[zeros]]
        kinds = set(part.dtypes)
        stored = (part if len(kinds) == 1 else part.astype(type(kinds.pop())(float, 0.0))).sparse.to_coo()
        if zeros.all():
            return sparse.csr_array(stored)
        both = sparse.hstack([stored, sparse.coo_array(super().numbers(list(indices[~zeros])))], "csr")
        return sparse.csr_array(both)[:, np.argsort(np.argsort(~zeros, kind="stable"))]

    def textual(self) -> list[int]:
        return [
            index
            for index, dtype in enumerate(self.dtypes)
            if (_is_arrow_text(dtype.pyarrow_dtype) if hasattr(dtype, "pyarrow_dtype") else dtype.kind in "OSTU")
        ]

    def factor(self, index: int, every: bool = True) -> Factor:
        column, kind = self.column(index), self.dtypes[index].name
        if hasattr(self.dtypes[index], "pyarrow_dtype"):
            return _factorize_arrow(column)
        array = getattr(column, "array", column)
        if kind == "category" and (every or len(array.categories) <= self.n):
            return Factor(array.codes, array.categories.tolist(), True, True)
        codes, values = array.factorize()
        return Factor(codes, np.asarray(values, object).tolist())


class _Narwhals(Columns):
    def __init__(self, table: Any) -> None:
        import narwhals

        self.nw = narwhals
        super().__init__(narwhals.from_native(table, eager_only=True))
        self.dtypes = list(self.table.schema.values())

    def column(self, index: int) -> Any:
        return self.table.get_column(self.names[index]).to_native()  # type: ignore[index]

    def is_single(self, indices: list[int]) -> bool:
        return bool(indices) and all(str(self.dtypes[index]) in ("Float16", "Float32") for index in indices)

    def numbers(self, indices: list[int], order: Any = "F") -> Any:
        if len(indices) == len(self.dtypes) and set(self.dtypes) in ({self.nw.Float64()}, {self.nw.Float32()}):
            return self.table.to_numpy()
        return super().numbers(indices, order)

    def textual(self) -> list[int]:
        kinds = self.nw.String, self.nw.Categorical, self.nw.Enum, self.nw.Object
        return [index for index, dtype in enumerate(self.dtypes) if isinstance(dtype, kinds)]

    def factor(self, index: int, every: bool = True) -> Factor:
        nw, column, dtype = self.nw, self.table[:, index], self.dtypes[index]
        if dtype == nw.Object or column.null_count() == self.n:
            return Columns(np.fromiter(column.to_list(), object)[:, None]).factor(0)
        declared, values = isinstance(dtype, (nw.Categorical, nw.Enum)), None
        if isinstance(dtype, nw.Enum):
            values = list(dtype.categories)
        column = column.cast(nw.String) if declared else column.fill_nan(None) if dtype.is_float() else column
        found = column.drop_nulls().unique().to_list() if values is None else values
        codes = column.replace_strict(found, range(len(found)), default=-1, return_dtype=nw.Int32).fill_null(-1)
        return Factor(codes.to_numpy(), found, declared, values is not None)


class _Arrow(Columns):
    """A ``Table`` or a ``RecordBatch``."""

    def __init__(self, table: Any) -> None:
        import pyarrow as pa

        super().__init__(pa.table(table))
        self.types, self.single_types = self.table.schema.types, (pa.float16(), pa.float32())

    def column(self, index: int) -> Any:
        return self.table.column(index)

    def is_single(self, indices: list[int]) -> bool:
        return bool(indices) and all(self.types[index] in self.single_types for index in indices)

    def textual(self) -> list[int]:
        return [index for index, arrow_type in enumerate(self.types) if _is_arrow_text(arrow_type)]

    @cached_property
    def _pandas_categoricals(self) -> set[str]:
        sources = (self.table.schema.pandas_metadata or {}).get("columns", ())
        return {each["field_name"] for each in sources if each["pandas_type"] == "categorical"}

    def factor(self, index: int, every: bool = True) -> Factor:
        # An unordered dictionary lists its values as they first appear, unless it was a pandas categorical.
        return _factorize_arrow(self.column(index), every and self.table.field(index).name in self._pandas_categoricals)


def columns_of(table: Any) -> Columns:
    if isinstance(table, np.ndarray):
        return Columns(table)
    return (_Pandas if hasattr(table, "iloc") else _Arrow if hasattr(table, "num_columns") else _Narwhals)(table)
