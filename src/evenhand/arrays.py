"""Names for arrays in type annotations. They tell the reader what an array holds."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]
Kind: TypeAlias = Literal["polars", "pandas", "pyarrow"]  # of a data frame
