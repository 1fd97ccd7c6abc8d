"""Refusing pickled files."""

import os

PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle")


def pickle_advice(name: str, library: str = "") -> str:
    """Why a file of pickled objects is refused, and the Python that converts it, for its owner to run."""
    library = library or {".pt": "torch", ".pth": "torch", ".npy": "numpy", ".npz": "npz"}.get(
        os.path.splitext(name)[1], "pickle"
    )
    load = {
        "torch": f"import numpy, torch; d = torch.load({name!r}, 'cpu', weights_only=True)",
        "pickle": f"import numpy, pickle; d = pickle.load(open({name!r}, 'rb'))",
        "numpy": f"import numpy; d = numpy.load({name!r}, allow_pickle=True).tolist()",
        "npz": f"import numpy; d = numpy.load({name!r}, allow_pickle=True)",
    }[library]
    return (
        "pickled objects are never loaded, as they could run code. If you trust the file, convert it in Python:\n"
        f"  {load}\n"
        "  if hasattr(d, 'items'): numpy.savez('converted.npz', **{str(k): v.tolist() for k, v in d.items()})\n"
        "  else: numpy.save('converted.npy', [x.tolist() if hasattr(x, 'tolist') else x for x in d])"
    )
