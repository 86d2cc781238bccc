import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from histoloop.methods.softmax import balanced, fit_softmax, softmax


def test_it_matches_balanced_logistic_regression_and_never_picks_an_unlabelled_class():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 300, p=[0.7, 0.25, 0.05])
    features = (rng.normal(size=(3, 8))[classes] + rng.normal(size=(300, 8))).astype(np.float32) / 3
    targets = balanced(np.eye(4, dtype=np.float32)[classes])
    weights = fit_softmax(features, targets, ridge=1)
    found = softmax(features @ weights[:-1] + weights[-1])
    reference = LogisticRegression(class_weight="balanced", tol=1e-8).fit(features, classes)
    assert found[:, :3] == pytest.approx(reference.predict_proba(features), abs=5e-3)
    assert not found[:, 3].any()
