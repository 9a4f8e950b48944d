"""Type aliases for arrays.

A batch of poses has shape (3, n), so that `x, y, yaw = poses` gives one contiguous array per field.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
