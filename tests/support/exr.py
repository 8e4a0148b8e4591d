"""Small OpenEXR files."""

import numpy as np
import OpenEXR


def write_exr(path, levels):
    planes = {name: np.full((30, 600), level, np.float16) for name, level in levels.items()}
    OpenEXR.File({"type": OpenEXR.scanlineimage}, planes).write(str(path))
    return path
