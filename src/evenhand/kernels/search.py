"""Binary search inside kernels, without the cost of slicing an array."""

from numba import njit

from evenhand.arrays import Floats


@njit(inline="always")
def first_at_least(ordered: Floats, low: int, high: int, value: float) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@njit(inline="always")
def holds(ordered: Floats, low: int, high: int, value: int) -> bool:
    place = first_at_least(ordered, low, high, value)
    return place < high and ordered[place] == value
