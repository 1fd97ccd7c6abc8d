"""Making blockwise work cheap in new pages, which can cost more than its arithmetic."""

import numpy as np


def keep_freed_memory() -> None:
    """Once glibc has freed one large buffer, it keeps smaller ones instead of getting new pages for each block."""
    np.empty(24 << 20, np.uint8)
