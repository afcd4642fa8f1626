"""The order in which a person would list files."""

import re


def counting_order(name: object) -> list[int | str]:
    """A sort key that puts step-2 before step-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(name))]
