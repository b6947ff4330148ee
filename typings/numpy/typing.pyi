from typing import Any

from numpy import dtype, ndarray

type NDArray[Scalar] = ndarray[Any, dtype[Scalar]]

def __getattr__(name: str) -> Any: ...
