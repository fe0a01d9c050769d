"""A small stroke alphabet for the standards' numbers that respirators carry."""

import numpy as np

from recipes.templates.fields import WIDTH, Field, beside

# Each stroke is a run of xy digit pairs, on a grid 4 wide and 8 tall.
_STROKES = {
    "0": "103041473818070110",
    "1": "122028",
    "2": "01103041430848",
    "4": "38300646",
    "5": "400004334447381807",
    "6": "4130100107183847443304",
    "9": "0718384741301001041544",
    "A": "082048 1535",
    "C": "4130100107183847",
    "D": "00083847413000",
    "H": "0008 4048 0444",
    "I": "2028 1030 1838",
    "L": "000848",
    "M": "0800254048",
    "O": "103041473818070110",
    "S": "413010010314344547381807",
    "T": "0040 2028",
    "U": "000718384740",
    "V": "002840",
    "W": "0018233840",
    "Y": "002440 2428",
    "B": "34040030414334454738 380804",
    "E": "40000848 0434",
    "F": "400008 0434",
    "G": "41301001071838474424",
    "K": "0008 4005 1448",
    "N": "08004840",
    "P": "08003041433404",
    "R": "08003041433404 2448",
    "-": "1535",
    ":": "2223 2627",
    " ": "",
}


def lettering(lines: list[tuple[str, float]], weight: float = 0.78) -> Field:
    """Return the ink of centred (text, height) lines, at twice their size."""
    ink = np.zeros((int(sum(3 * height for _, height in lines)) + 12, WIDTH), np.float32)
    top = 8.0
    for text, height in lines:
        unit = height / 4
        for place, letter in enumerate(text):
            left = WIDTH / 2 + (place - len(text) / 2) * 6.2 * unit
            for stroke in _STROKES[letter].split():
                points = np.array(list(stroke), float).reshape(-1, 2) * unit + (left, top)
                off, _ = beside(points, unit * max(weight, 1) + 2)
                np.maximum(ink, np.clip(weight * unit + 0.5 - off[: len(ink)], 0, 1), out=ink)
        top += 3 * height
    return ink
