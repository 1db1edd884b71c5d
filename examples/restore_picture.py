"""Hide half of a picture's pixels, and restore them. It needs matplotlib.

    python examples/restore_picture.py restored.png [PICTURE]

Without a picture it takes a photograph that comes with scikit-learn. The output shows the original,
the pixels that were kept, and the restored picture, side by side.
"""

import argparse

import fastsoftimpute as fsi
import numpy as np
from matplotlib import image
from sklearn.datasets import load_sample_image


def restore(damaged: np.ndarray) -> np.ndarray:
    """Fill the NaN pixels of an array of rows, columns and colours, with values from 0 to 1."""
    # The colours stand side by side in one matrix, so that they share the rows' factors.
    X = fsi.Incomplete(damaged.reshape(len(damaged), -1))
    # A picture has little noise and a high rank, so λ is small.
    lam = fsi.lambda_max(X, offsets="both") / 100
    fit = fsi.soft_impute(X, lam, offsets="both")
    print(f"Rank {fit.rank} after {fit.n_iter} iterations, with a duality gap of {fit.gap:.1g}.")
    return fit.complete(X).reshape(damaged.shape).clip(0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output")
    parser.add_argument("picture", nargs="?")
    args = parser.parse_args()

    pixels = image.imread(args.picture) if args.picture else load_sample_image("flower.jpg")
    pixels = pixels / 255 if pixels.dtype == np.uint8 else pixels
    original = np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels[..., :3]
    hidden = np.random.default_rng(0).random(original.shape[:2]) < 0.5
    damaged = np.where(hidden[..., None], np.nan, original)

    restored = restore(damaged)
    error = np.sqrt(np.mean((restored - original)[hidden] ** 2))
    print(f"The RMSE of the hidden pixels is {error:.3f}, on a scale from 0 to 1.")
    image.imsave(args.output, np.hstack([original, np.nan_to_num(damaged), restored]))


if __name__ == "__main__":
    main()
