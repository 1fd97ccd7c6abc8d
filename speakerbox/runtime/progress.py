"""Progress bars, shown on a terminal only."""

import logging
import sys
from collections.abc import Iterable


def progress[T](items: Iterable[T], desc: str, total: int | None = None) -> Iterable[T]:
    """Yield `items`, with a bar on stderr once they have taken a second."""
    if not (sys.stderr.isatty() and logging.getLogger("speakerbox").isEnabledFor(logging.INFO)):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=desc, total=total, delay=1, leave=False)
