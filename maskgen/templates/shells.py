"""The masks' shapes in three dimensions, as they sit on the mean head.

Lengths are eye distances from landmark 28: x to the image's right, y down, z away from the camera.
A shape is a net of 7 by 9 points with a spline through it. The tables give its right half: rows
from the top edge to under the chin, and in each the points from the middle to the side edge.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float32]

ROWS, COLUMNS = 25, 33
"""The grid on which a shell is evaluated. Its outermost points lie just beyond the fabric."""
DOWN = (np.arange(ROWS) - 1) / (ROWS - 3)
"""From 0 at the top edge to 1 at the bottom one."""
ACROSS = (np.arange(COLUMNS) - COLUMNS // 2) / (COLUMNS // 2 - 1)
"""From -1 at the image-left edge to 1."""

_ROW_KNOTS = np.array([0, 3, 6, 10, 15, 19, 22]) / 22
_COLUMN_KNOTS = np.array([-15, -11, -7, -3, 0, 3, 7, 11, 15]) / 15


def _spline(knots: NDArray[np.float64], at: NDArray[np.float64], creases: tuple[int, ...]) -> Field:
    """Return the weights of a Hermite spline through the knots, with corners at `creases`."""
    values = np.eye(len(knots))
    smooth, steps = np.gradient(values, knots, axis=0), np.diff(knots)[:, None]
    chords = np.diff(values, axis=0) / steps
    sharp = np.isin(np.arange(len(knots)), creases)[:, None]
    leaving, arriving = (np.where(sharp[s], chords, smooth[s]) for s in (np.s_[:-1], np.s_[1:]))
    i = np.clip(knots.searchsorted(at) - 1, 0, len(knots) - 2)
    t = (at - knots[i])[:, None] / steps[i]
    bend = (1 - t) * (leaving - chords)[i] - t * (arriving - chords)[i]
    return (values[i] + steps[i] * t * (chords[i] + (1 - t) * bend)).astype(np.float32)


def _net(table: str) -> Field:
    """Read a half net, in hundredths, and mirror it."""
    half = np.array(table.split(), np.float32).reshape(7, 5, 3) / 100
    return np.hstack([half[:, :0:-1] * np.array([-1, 1, 1], np.float32), half])


@dataclass(frozen=True, eq=False)
class Shell:
    """One shape of mask."""

    net: Field
    """(7, 9, 3)."""
    stiffness: float = 0
    """From 0, for fabric that follows the face, to 1."""
    ridge: bool = False
    """It is folded or sewn down the middle."""
    seams: tuple[int, ...] = ()
    """The rows of the net along which it is folded."""

    @cached_property
    def _weights(self) -> tuple[Field, Field]:
        rows = _spline(_ROW_KNOTS, DOWN, self.seams)
        columns = _spline(_COLUMN_KNOTS, ACROSS, (4,) * self.ridge).T
        down, across = np.gradient(rows, axis=0), np.gradient(columns, axis=1)
        return np.array([rows, rows, down]), np.array([columns, across, columns])

    def evaluate(self, net: NDArray[np.floating]) -> Field:
        """Return (3, 3, ROWS, COLUMNS): x, y and z, each with its steps across and down."""
        rows, columns = self._weights
        return rows @ (net.reshape(-1, 3).T.astype(np.float32).reshape(3, 1, 7, 9) @ columns)

    @cached_property
    def grid(self) -> Field:
        """(3, ROWS, COLUMNS)."""
        return self.evaluate(self.net)[:, 0]

    @cached_property
    def flat(self) -> Field:
        """(ROWS, COLUMNS, 2): where each point lies on the fabric, from a point over the mouth."""
        lengths = []
        for axis, middle in (1, COLUMNS // 2), (0, ROWS // 2 - 1):
            steps = np.linalg.norm(np.diff(self.grid, axis=axis + 1), axis=0)
            run = np.insert(steps, 0, 0, axis).cumsum(axis)
            lengths.append(run - run.take([middle], axis))
        return np.dstack(lengths)


RECTANGLE = _net("""
    0   7 -32   20  10 -16   46  18   3   73  23  18   93  26  44
    0  27 -52   23  30 -33   49  36  -6   75  40  16   94  43  47
    0  50 -64   25  53 -46   53  57 -13   77  60  16   94  61  51
    0  96 -52   27  95 -40   55  91 -10   78  86  22   94  81  55
    0 146 -26   26 141 -15   53 130   6   77 114  32   93  99  60
    0 183   8   26 174  15   54 156  30   76 134  48   91 112  65
    0 188  46   29 179  48   56 162  54   77 142  62   90 123  70
""")
_PANELS = _net("""
    0   3 -29   19   9 -14   45  21   3   73  30  20   97  35  51
    0  24 -49   21  29 -30   48  38  -4   76  46  19   97  50  53
    0  49 -63   24  52 -42   52  57 -10   78  63  20   97  65  56
    0  95 -52   25  94 -35   53  91  -6   79  87  25   97  82  60
    0 145 -24   25 140 -12   52 128   9   77 112  35   96  97  65
    0 180  10   26 172  17   53 154  33   77 131  52   94 108  70
    0 186  46   29 178  50   57 160  57   79 139  66   93 118  75
""")
_SPONGE = _net("""
    0   4 -29   18  10 -13   46  20   7   80  25  27  101  24  68
    0  22 -46   20  27 -25   49  36  -1   80  42  25  100  42  62
    0  48 -60   22  51 -38   52  56  -6   80  61  24  101  60  61
    0  94 -45   24  93 -29   53  90  -3   80  86  28  100  79  65
    0 144 -18   25 139  -8   52 127  11   79 111  39   99  95  73
    0 176  11   26 170  18   54 153  35   80 128  58  100 103  83
    0 182  44   29 176  49   58 158  58   83 133  73  101 109  92
""")
_FOLDING = _net("""
    0   3 -31   18  10 -14   44  21   5   72  33  20   96  45  49
    0  22 -52   21  28 -29   48  38  -5   75  48  19   97  57  51
    0  52 -76   24  55 -49   52  60 -15   77  65  17   97  69  53
    0  98 -74   25  97 -48   53  93 -15   78  87  20   96  83  56
    0 148 -42   24 141 -24   51 128   1   75 112  29   93  97  59
    0 181   0   24 172  10   50 153  26   73 130  44   90 109  62
    0 187  36   27 178  41   53 160  48   74 140  56   87 120  65
""")
_CUP = _net("""
    0   5 -31   19  10 -16   41  22   2   64  38  14   83  58  31
    0  21 -49   22  26 -37   46  39 -17   69  53   4   87  69  34
    0  49 -69   25  52 -59   52  60 -34   74  70  -3   89  81  37
    0  97 -76   27  97 -66   55  96 -39   77  95  -3   89  95  41
    0 147 -48   25 144 -41   51 134 -20   72 120  11   86 109  44
    0 176  -7   23 171  -2   47 157  10   67 139  28   82 120  46
    0 181  26   24 176  28   47 163  34   66 147  41   78 130  48
""")
_BOAT = _net("""
    0   6 -31   20  10 -15   46  18   6   75  30  22  100  46  55
    0  24 -47   23  27 -30   51  35  -7   79  44  18  101  53  56
    0  50 -65   28  51 -54   57  54 -23   83  57  15  102  60  57
    0  90 -65   29  89 -55   58  86 -24   84  82  15  101  78  59
    0 136 -54   28 133 -45   57 124 -17   82 111  20   99  98  62
    0 170  -5   26 165   1   54 149  18   78 127  42   97 105  65
    0 184  40   28 177  44   56 159  51   79 135  60   95 111  68
""")
_POUCH = _net("""
    0   6 -31   20  10 -15   45  20   5   73  35  21   96  55  50
    0  25 -50   23  29 -35   49  39 -10   76  51  16   97  65  51
    0  54 -72   27  56 -59   54  62 -28   79  69  10   98  75  52
    0 104 -96   31 103 -84   60  99 -46   83  93   3   99  88  54
    0 145 -46   27 141 -37   54 130 -11   78 115  23   96 100  57
    0 174   0   25 168   6   51 152  21   75 130  42   93 109  60
    0 183  36   27 176  41   54 159  48   76 138  56   90 117  63
""")
_WHOLE_JAW = _net("""
    0 -16 -18   22 -10   0   52   0  12   86   2  30  113   2  76
    0  16 -42   24  19 -24   55  25  -1   88  27  27  114  27  78
    0  48 -60   26  49 -43   58  51 -10   89  52  26  113  52  80
    0  94 -49   28  93 -38   59  89  -9   88  84  29  109  77  82
    0 144 -22   28 140 -14   57 129   7   84 115  38  103  98  84
    0 178  10   28 173  16   57 156  33   82 135  56   99 112  86
    0 186  48   30 179  51   59 162  59   82 142  71   96 122  88
""")

SHELLS = {
    "surgical": Shell(RECTANGLE, seams=(3, 4, 5)),
    "pleated": Shell(0.7 * RECTANGLE + 0.3 * _PANELS),
    "cloth": Shell(_PANELS, ridge=True),
    "sponge": Shell(_SPONGE, ridge=True),
    "kn95": Shell(_FOLDING, 0.5, ridge=True),
    "cup": Shell(_CUP, 1),
    "valved": Shell(_CUP * np.array([1.03, 1, 1.04], np.float32), 1),
    "kf94": Shell(_BOAT, 0.3, seams=(2, 4)),
    "duckbill": Shell(_POUCH, 0.4, seams=(3,)),
    "custom": Shell(_WHOLE_JAW),
}
"""`custom` is larger than any mask, and a picture's own outline trims it."""

LOWERED = {
    "below-nose": _net("""
        0  70 -27   24  69 -19   51  64   3   79  56  27  100  48  57
        0  84 -32   25  83 -23   53  77   0   81  69  26  101  60  60
        0  99 -32   26  97 -24   55  90  -1   82  81  27  100  72  62
        0 122 -27   27 119 -19   55 110   2   81  98  31   99  85  65
        0 153 -15   27 148  -8   54 135  11   79 117  38   97  99  68
        0 179  11   27 173  17   55 156  33   78 134  53   94 111  72
        0 186  48   29 179  50   57 162  56   78 141  65   92 121  75
    """),
    "chin": _net("""
        0 136  -8   26 133  -1   52 123  18   77 107  42   97  88  69
        0 146 -12   26 142  -4   53 131  16   77 114  42   97  94  70
        0 157 -11   27 153  -3   54 140  17   78 121  44   96 100  72
        0 172  -3   27 167   4   55 151  22   78 129  48   95 107  74
        0 187  14   28 180  20   56 161  35   78 137  55   94 114  77
        0 195  38   29 187  42   57 167  51   78 143  65   92 121  80
        0 196  62   29 188  64   57 169  68   78 147  75   90 127  84
    """),
}
"""The rectangle, pulled down."""
