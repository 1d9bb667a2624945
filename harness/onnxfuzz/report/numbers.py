"""Numbers, ranges and durations as reports print them."""

import math


def allowed(low: str, high: str) -> str:
    """Format a range of allowed values, as in "0", "0.7310586 ± 2e-07" or "between 1 and 5"."""
    if low == high:
        return low
    try:
        least, greatest = float(low), float(high)
    except ValueError:
        return f"between {low} and {high}"
    if least == greatest == 0:
        return "0"
    fractional = not (low + high).replace("-", "").isdigit()
    if fractional and math.isfinite(greatest - least):
        value = roundest(least, greatest)
        error = max(value - least, greatest - value)
        if error <= abs(value) / 20 or (value == 0 and error < 0.01):
            return f"{number(value)} ± {rounded_up(error):g}"
    return f"between {low} and {high}"


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in the middle half of a range."""
    middle, slack = low / 2 + high / 2, high / 4 - low / 4
    candidates = [0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 17))]
    return next((x for x in candidates if abs(x - middle) <= slack), middle)


def rounded_up(error: float) -> float:
    """Round an error up to one significant digit."""
    digit, exponent = f"{error:.0e}".split("e")
    return float(f"{int(digit) + (float(f'{error:.0e}') < error)}e{exponent}")


def number(value: float) -> str:
    return repr(value).removesuffix(".0")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
