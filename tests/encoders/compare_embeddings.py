"""Print the least cosine with each case of FOLDER/expected.json, and fail if one is too low. See scripts/encoders."""

import json
import sys
from pathlib import Path

import numpy as np

from swmd_spark.encoders.encoder import embed, find_files

LEAST_COSINES = {"float32": 0.99999, "int8": 0.98}


def main():
    expected = json.loads(Path(sys.argv[1], "expected.json").read_text())
    failures = 0
    print("| Model | Role | float32 | int8 |\n|---|---|---|---|")
    for name, role, vectors in expected["cases"]:
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        cells = [Path(name).name, role or ""]
        for precision, least in LEAST_COSINES.items():
            cosine = (embed(find_files(name, precision), expected["texts"], role=role) * unit).sum(axis=1).min()
            failures += not cosine >= least
            cells.append(f"{cosine:.6f}" if cosine >= least else f"{cosine:.6f} TOO LOW")
        print(f"| {' | '.join(cells)} |", flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
