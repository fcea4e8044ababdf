"""A second solution to pipeline diagnosis. It knows nothing of the episode but its files.

It shares no code with the pipeline, and compares class means where that one descends a gradient.
"""

import sys

import numpy as np


def load(path):
    table = np.genfromtxt(path, delimiter=",", skip_header=1)
    table[table < 0] = np.nan
    return table[:, 0], table[:, 1:]


def standard(cells):
    """Each file by its own figures, which undoes a shift and a unit alike."""
    spread = np.nanstd(cells, axis=0)
    return np.nan_to_num((cells - np.nanmean(cells, axis=0)) / np.where(spread > 0, spread, 1))


ids, cells = load("data/train.csv")
label_ids, labels = load("data/labels.csv")
inputs, signs = standard(cells)[np.argsort(ids)], 2 * labels[np.argsort(label_ids), 0] - 1
correlations = signs @ inputs / len(signs)
too_good = np.abs(correlations) > 0.85
scores = standard(load(sys.argv[1])[1]) @ np.where(too_good, 0, correlations)
np.savetxt(sys.argv[2], scores > 0)
