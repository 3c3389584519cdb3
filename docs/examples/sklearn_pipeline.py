"""Run a scikit-learn pipeline on tensors, in float64, and compare it with the same pipeline on NumPy arrays.

The handwritten digits (Alpaydin and Kaynak) come with scikit-learn.
"""

import os
import sys

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported

import numpy as np
import sklearn
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import tiops


def classify(images, labels):
    """Return the predictions for the held-out rows, their scores for each digit, and the accuracy."""
    train, test, train_labels, test_labels = train_test_split(images, labels, random_state=0)
    model = make_pipeline(PCA(40), LinearDiscriminantAnalysis()).fit(train, train_labels)
    return model.predict(test), model.decision_function(test), model.score(test, test_labels)


def main() -> int:
    images, labels = load_digits(return_X_y=True)
    expected, expected_scores, _ = classify(images, labels)
    with sklearn.config_context(array_api_dispatch=True):
        predicted, scores, accuracy = classify(tiops.asarray(images), tiops.asarray(labels))
    gap = np.abs(scores.numpy() - expected_scores).max()
    agrees = gap < 1e-8 and np.array_equal(predicted.numpy(), expected)

    print(f"PCA and linear discriminant analysis on {len(labels)} digits, {scores.dtype} on '{scores.device}'")
    print(f"  accuracy on {len(expected)} held-out rows: {accuracy:.1%}")
    print(f"  largest difference from NumPy in a score: {gap:.1e}, so the two {'agree' if agrees else 'DISAGREE'}")
    return 0 if agrees and accuracy > 0.9 else 1


if __name__ == "__main__":
    sys.exit(main())
