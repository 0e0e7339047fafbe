"""Typed rows of NumPy structured arrays, read the same way in kernels and in plain Python.

class Quote(Record):
    price: float
    time: int

quotes = Quote.zeros(10)    # Records[Quote]
quotes[0].price = 99.5      # one row, which is a view
quotes["price"].mean()      # one column
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Self, TypeAlias, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from calibrated_sizing._support.compiled import Floats, Ints, compiled
from calibrated_sizing._support.kernels.crew import number_record

Int32: TypeAlias = Annotated[int, "32 bits"]
SmallInts: TypeAlias = NDArray[np.uint8]

_FEW = 64
_NUMBERS: dict[Any, type] = {float: np.float64, int: np.int64, Int32: np.int32}
_ARRAYS: dict[Any, type] = {Floats: np.float64, SmallInts: np.uint8}

if TYPE_CHECKING:
    _Row = object
else:
    _Row = np.void


class Record(_Row):
    """Each annotation of a subclass is a field. An array field's shape is its value, or is given to `layout`."""

    DTYPE: ClassVar[np.dtype[Any]]
    FIELDS: ClassVar[dict[str, Any]] = {}
    _SHAPES: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        own = cls.__annotations__
        cls.FIELDS = cls.FIELDS | own
        cls._SHAPES = cls._SHAPES | {name: vars(cls)[name] for name in own if name in vars(cls)}
        for name in own:
            setattr(cls, name, _field(name))
        if all(kind in _NUMBERS or name in cls._SHAPES for name, kind in cls.FIELDS.items()):
            cls.DTYPE = cls.layout()

    @classmethod
    @cache
    def layout(cls, **shapes: int | tuple[int, ...]) -> np.dtype[Any]:
        """The dtype with these shapes. They are part of the type, so a kernel's loops over them unroll."""
        shapes = cls._SHAPES | shapes
        fields = [
            (name, _NUMBERS[kind]) if kind in _NUMBERS else (name, _ARRAYS[kind], shapes[name])
            for name, kind in cls.FIELDS.items()
        ]
        dtype: np.dtype[Any] = np.dtype((cast(Any, cls), np.dtype(fields, align=True)))
        number_record(dtype)
        return dtype

    @classmethod
    def zeros(cls, count: int, **shapes: int | tuple[int, ...]) -> "Records[Self]":
        return _allocate(count, cls.layout(**shapes) if shapes else cls.DTYPE, np.zeros)  # type: ignore[no-any-return]

    @classmethod
    def empty(cls, count: int) -> "Records[Self]":
        return _allocate(count, cls.DTYPE, np.empty)  # type: ignore[no-any-return]

    @classmethod
    def one(cls, **values: Any) -> "Records[Self]":
        """An array of one row, with zero in the fields not given."""
        rows = cls.zeros(1)
        for name, value in values.items():
            rows[name] = value
        return rows

    @classmethod
    def from_tuples(cls, rows: Sequence[tuple[Any, ...]]) -> "Records[Self]":
        return np.array(rows, cls.DTYPE)  # type: ignore[return-value]


def _allocate(count: int, dtype: np.dtype[Any], usual: Callable[..., Any]) -> Any:
    """NumPy visits every field when it makes, copies or takes records. For a single bar that is most of the time."""
    return np.ndarray(count, dtype, bytearray(count * dtype.itemsize)) if count <= _FEW else usual(count, dtype)


def shaped(*shape: int) -> Any:
    """Declares the shape of an array field."""
    return shape


def _field(name: str) -> property:
    return property(lambda row: row[name], lambda row, value: row.__setitem__(name, value))


Row = TypeVar("Row", bound=Record, covariant=True)


class Records(np.ndarray[Any, Any], Generic[Row]):
    """The annotation for a plain array of one kind of record."""

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def __getitem__(self, key: int | np.integer[Any]) -> Row: ...
        @overload
        def __getitem__(self, key: str | list[str]) -> NDArray[Any]: ...
        @overload
        def __getitem__(self, key: slice | NDArray[Any]) -> Self: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __iter__(self) -> Iterator[Row]: ...  # type: ignore[override]
        def take(self, rows: Any) -> Self: ...  # type: ignore[override]
        def repeat(self, count: int) -> Self: ...  # type: ignore[override]


def repeated(row: Records[Row], count: int) -> Records[Row]:
    """`count` copies of an array's only row."""
    return np.ndarray(count, row.dtype, bytearray(row.tobytes()) * count)  # type: ignore[return-value]


def take(records: Records[Row], rows: Ints) -> Records[Row]:
    taken: Records[Row] = _allocate(len(rows), records.dtype, np.empty)
    _take(records, rows, taken)
    return taken


@compiled
def _take(records: Records[Row], rows: Ints, taken: Records[Row]) -> None:
    """Fill in `taken` with these `rows` of `records`."""
    for i in range(len(rows)):
        taken[i] = records[rows[i]]


@compiled
def copy_rows(records: Records[Row], into: Records[Row]) -> None:
    """Put `records` at the start of `into`."""
    for i in range(len(records)):
        into[i] = records[i]
