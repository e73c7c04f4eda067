"""Rounding as the guidelines do it, and the ways that numbers are written."""

from decimal import ROUND_HALF_UP, Decimal


def rounded(value: float | Decimal, places: int = 0) -> Decimal:
    """Half up, in decimal arithmetic: 8.3 less 6.8 is then exactly 1.5."""
    return Decimal(f"{value:.9f}").quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP) + 0


def mean_diameter(long_axis_mm: float, short_axis_mm: float) -> Decimal:
    """The mean of the axes as they are reported, so that a reader's own arithmetic agrees."""
    return rounded((rounded(long_axis_mm, 1) + rounded(short_axis_mm, 1)) / 2, 1)


def millimetres(value: float) -> str:
    return str(rounded(value, 1))


def signed(value: float | Decimal, places: int = 0) -> str:
    return f"{rounded(value, places):+}"


def percent(probability: float) -> str:
    if probability < 0.001:
        return "<0.1%"
    return (
        ">99%" if probability > 0.99 else f"{rounded(100 * probability, int(probability < 0.1))}%"
    )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
