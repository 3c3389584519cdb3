"""scikit-learn on tensors, against scikit-learn on NumPy arrays of the same data."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn
from helpers import assert_same, case
from sklearn import datasets, metrics, preprocessing
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import (
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
    RidgeClassifierCV,
    RidgeCV,
)
from sklearn.metrics import pairwise
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    GridSearchCV,
    RandomizedSearchCV,
    cross_val_predict,
    cross_val_score,
    train_test_split,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils import all_estimators, get_tags
from sklearn.utils._array_api import move_estimator_to, move_to

import tiops

# The iterative solvers stop early, since a launch is slow on software Vulkan; both sides take the same steps.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TOLERANCE = {"float64": 1e-9, "float32": 2e-3}  # of a result's largest element


@pytest.fixture(autouse=True)
def _dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.fixture
def float64_default():
    tiops.set_default_dtype("float64")
    yield
    tiops.set_default_dtype("float32")


def iris(dtype, convert):
    """60 flowers, of three classes in unequal numbers, with a target or a prediction of each kind."""
    x, classes = datasets.load_iris(return_X_y=True)
    random = np.random.default_rng(0)
    rows = random.permutation(150)[:60]
    x, classes = x[rows], classes[rows]
    chances = random.dirichlet([1, 1, 1], 60)
    floats = {
        "x": x,
        "amounts": x[:, 2] * x[:, 3] + random.random(60),
        "guesses": x[:, 2] * x[:, 3] + random.random(60),
        "weights": random.random(60) + 0.5,
        "chances": chances,
        "scores": chances[:, 0],
    }
    arrays = {name: array.astype(dtype) for name, array in floats.items()}
    arrays |= {"classes": classes, "picks": (classes + (chances[:, 0] > 0.5)) % 3, "flags": (classes == 1).astype(int)}
    return SimpleNamespace(**{name: convert(array) for name, array in arrays.items()})


def assert_agrees(found, expected, tolerance, name="result", exact_dtype=True):
    if isinstance(expected, dict | list | tuple):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_agrees(found[key], expected[key], tolerance, f"{name}[{key!r}]", exact_dtype)
        return
    if np.ndim(expected):
        assert isinstance(found, tiops.Tensor), name
        assert (found.device, found.shape) == (tiops.get_device(), expected.shape), name
        assert not exact_dtype or found.dtype == expected.dtype, name
    size = np.abs(expected, where=np.isfinite(expected), out=np.zeros(np.shape(expected))).max()
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=tolerance * size, err_msg=name)


def assert_job_agrees(job, dtype, tolerance=None, **options):
    found, expected = job(iris(dtype, tiops.asarray)), job(iris(dtype, np.asarray))
    assert_agrees(found, expected, tolerance or TOLERANCE[dtype], **options)


def use(estimator, x, y):
    """Fit a copy, and return its arrays and what each of its methods gives."""
    fitted = clone(estimator).fit(x, y)
    results = {name: value for name, value in vars(fitted).items() if name[0] != "_" and getattr(value, "ndim", 0)}
    results.pop("n_iter_", None)  # a NumPy array in some estimators
    for name in ("transform", "predict", "predict_proba", "decision_function", "score_samples"):
        if hasattr(fitted, name):
            results[name] = getattr(fitted, name)(x)
    if hasattr(fitted, "inverse_transform"):
        results["inverse_transform"] = fitted.inverse_transform(results["transform"])
    if hasattr(fitted, "score"):
        score = fitted.score(x, y)
        results["score"] = np.float32(score) if is_classifier(fitted) else score  # a share, in the default dtype
    return results


def mixture(covariance_type):
    return GaussianMixture(2, covariance_type=covariance_type, init_params="random", max_iter=2, random_state=0)


LOGISTIC = LogisticRegression(max_iter=2)
RIDGE = Ridge(solver="svd")
ESTIMATORS = {  # each with the name of its target
    "pca": (PCA(2, svd_solver="full"), None),
    "pca-eigh": (PCA(2, svd_solver="covariance_eigh", whiten=True), None),
    "pca-fraction": (PCA(0.95), None),
    "pca-randomized": (PCA(2, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0), None),
    "ridge": (RIDGE, "amounts"),
    "ridge-cv": (RidgeCV(), "amounts"),
    "ridge-classifier": (RidgeClassifier(solver="svd"), "classes"),
    "ridge-classifier-cv": (RidgeClassifierCV(), "classes"),
    "poisson": (PoissonRegressor(max_iter=2), "amounts"),
    "lda": (LinearDiscriminantAnalysis(), "classes"),
    "logistic": (LOGISTIC, "classes"),
    "logistic-binary": (LOGISTIC, "flags"),
    "naive-bayes": (GaussianNB(), "classes"),
    **{f"mixture-{kind}": (mixture(kind), None) for kind in ("full", "tied", "diag", "spherical")},
    "nystroem": (Nystroem(n_components=4, random_state=0), None),
    "standard": (preprocessing.StandardScaler(), None),
    "min-max": (preprocessing.MinMaxScaler(clip=True), None),
    "max-abs": (preprocessing.MaxAbsScaler(), None),
    "normalizer": (preprocessing.Normalizer(), None),
    "binarizer": (preprocessing.Binarizer(threshold=3.05), None),
    "polynomial": (preprocessing.PolynomialFeatures(), None),
    "union": (make_union(preprocessing.StandardScaler(), PCA(2)), None),
}
QUICK = ("pca", "ridge", "lda", "logistic", "mixture-full", "standard")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [case(name, dtype, quick=name in QUICK and dtype == "float64") for dtype in TOLERANCE for name in ESTIMATORS],
)
def test_estimator(name, dtype):
    estimator, target = ESTIMATORS[name]
    assert_job_agrees(lambda data: use(estimator, data.x, target and getattr(data, target)), dtype)


@pytest.mark.cpu_only
@pytest.mark.full
@pytest.mark.filterwarnings("ignore::FutureWarning")  # of deprecated estimators
def test_every_estimator_that_claims_support_is_tested():
    tested = {type(estimator).__name__ for estimator, _ in ESTIMATORS.values()} | {"KernelCenterer", "LabelEncoder"}
    for name, kind in all_estimators():
        try:
            tags = get_tags(kind())
        except (TypeError, AttributeError):  # it wraps another estimator
            continue
        assert name in tested or not tags.array_api_support


def test_a_pipeline_is_split_fitted_pickled_and_scored():
    def job(data):
        train, test, train_amounts, test_amounts = train_test_split(data.x, data.amounts, random_state=0)
        model = make_pipeline(preprocessing.StandardScaler(), PCA(2, svd_solver="full"), RIDGE)
        guesses = pickle.loads(pickle.dumps(clone(model).fit(train, train_amounts))).predict(test)
        return test, guesses, metrics.r2_score(test_amounts, guesses), metrics.mean_squared_error(test_amounts, guesses)

    assert_job_agrees(job, "float64")


def weighted(names, *fields, **options):
    def job(name):
        function = getattr(metrics, name)
        return lambda data: function(*(getattr(data, field) for field in fields), sample_weight=data.weights, **options)

    return {name: job(name) for name in names.split()}


def between_rows(names):
    return {name: lambda data, name=name: getattr(pairwise, name)(data.x[:30], data.x[30:]) for name in names.split()}


def search(kind, data, **options):
    fitted = kind(RIDGE, {"alpha": [0.1, 30.0]}, cv=2, **options).fit(data.x, data.amounts)
    return fitted.best_index_, fitted.best_score_, fitted.predict(data.x)


JOBS = {
    **weighted("accuracy_score balanced_accuracy_score cohen_kappa_score confusion_matrix", "classes", "picks"),
    **weighted("hamming_loss multilabel_confusion_matrix zero_one_loss", "classes", "picks"),
    **weighted("f1_score jaccard_score precision_score recall_score", "classes", "picks", average="macro"),
    **weighted("log_loss brier_score_loss d2_log_loss_score", "classes", "chances"),
    **weighted("roc_curve det_curve precision_recall_curve average_precision_score", "flags", "scores"),
    **weighted("explained_variance_score mean_absolute_error mean_absolute_percentage_error", "amounts", "guesses"),
    **weighted("mean_gamma_deviance mean_pinball_loss mean_poisson_deviance r2_score", "amounts", "guesses"),
    **weighted("median_absolute_error root_mean_squared_log_error", "amounts", "guesses"),
    **between_rows("additive_chi2_kernel chi2_kernel cosine_similarity laplacian_kernel linear_kernel"),
    **between_rows("polynomial_kernel rbf_kernel sigmoid_kernel euclidean_distances manhattan_distances"),
    "calinski_harabasz_score": lambda data: metrics.calinski_harabasz_score(data.x, data.classes),
    "kernel-centerer": lambda data: preprocessing.KernelCenterer().fit_transform(data.x @ data.x.T),
    "label-encoder": lambda data: preprocessing.LabelEncoder().fit_transform(data.classes * 7 - 3),
    "label-binarizer": lambda data: preprocessing.LabelBinarizer().fit_transform(data.classes),
    "stratified-split": lambda data: train_test_split(data.x, data.classes, stratify=data.classes, random_state=0),
    "cross-validation": lambda data: cross_val_score(RIDGE, data.x, data.amounts, cv=2).tolist(),
    "cross-prediction": lambda data: cross_val_predict(RIDGE, data.x, data.amounts, cv=2),
    "grid-search": lambda data: search(GridSearchCV, data),
    "random-search": lambda data: search(RandomizedSearchCV, data, n_iter=2, random_state=0),
    "weighted-ridge": lambda data: clone(RIDGE).fit(data.x, data.amounts, data.weights).coef_,
}


@pytest.mark.parametrize("name", [case(name, quick=name == "accuracy_score") for name in JOBS])
def test_function(name):
    assert_job_agrees(JOBS[name], "float64")


# Here scikit-learn makes floats without naming a dtype, so they have the default one.
IN_THE_DEFAULT_DTYPE = {
    "counted-score": lambda data: metrics.accuracy_score(data.classes, data.picks),
    "integer-features": lambda data: pairwise.cosine_similarity(data.classes.reshape(6, 10)),
    "class-weights": lambda data: clone(LOGISTIC).set_params(class_weight="balanced").fit(data.x, data.classes).coef_,
    "calibration": lambda data: (
        CalibratedClassifierCV(LinearDiscriminantAnalysis(), method="temperature", cv=2)
        .fit(data.x[:, :1], data.classes)
        .predict_proba(data.x[:, :1])
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("name", IN_THE_DEFAULT_DTYPE)
def test_the_default_dtype_costs_no_more_than_its_rounding(name):
    assert_job_agrees(IN_THE_DEFAULT_DTYPE[name], "float64", 1e-6, exact_dtype=False)


@pytest.mark.full
@pytest.mark.parametrize("name", IN_THE_DEFAULT_DTYPE)
def test_a_float64_default_gives_numpy_s_precision(name, float64_default):
    # The temperature is a minimum found from values alone, so it has half the digits.
    assert_job_agrees(IN_THE_DEFAULT_DTYPE[name], "float64", 1e-7 if name == "calibration" else None)


@pytest.mark.full
def test_targets_and_fitted_estimators_move_between_numpy_and_the_device(device):
    data, arrays = iris("float64", tiops.asarray), iris("float64", np.asarray)
    on_host = clone(RIDGE).fit(arrays.x, data.amounts)
    on_device = clone(RIDGE).fit(data.x, arrays.amounts)
    expected = clone(RIDGE).fit(arrays.x, arrays.amounts).predict(arrays.x)
    assert_same(on_host.predict(arrays.x), expected)
    assert_agrees(on_device.predict(data.x), expected, 1e-9)
    assert_agrees(move_estimator_to(on_host, tiops, device).predict(data.x), expected, 1e-9)
    np.testing.assert_allclose(move_estimator_to(on_device, np, "cpu").predict(arrays.x), expected)
    with pytest.raises(ValueError, match="same namespace"):
        on_device.predict(arrays.x)


VIEWS = {
    "whole": lambda xp, x: x,
    "reversed": lambda xp, x: x[::-1, 1:],
    "broadcast": lambda xp, x: xp.broadcast_to(x[0], (2, 3)),
    "empty": lambda xp, x: x[:0],
    "scalar": lambda xp, x: x[1, 1, ...],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "dtype", [case(dtype, quick=dtype == "float64") for dtype in ("float64", "bool", "int64", "float16")]
)
def test_arrays_move_both_ways(view, dtype, device):
    base = np.arange(6).reshape(2, 3).astype(getattr(tiops, dtype))
    array = VIEWS[view](np, base)
    on_host = move_to(VIEWS[view](tiops, tiops.asarray(base)), xp=np, device="cpu")
    on_device = move_to(array, xp=tiops, device=device)
    assert (type(on_host), type(on_device), on_device.device) == (np.ndarray, tiops.Tensor, device)
    assert_same(on_host, array)
    assert_same(on_device, array)


@pytest.mark.xfail(
    np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0",
    raises=RuntimeError,
    reason="NumPy refuses a capsule of bfloat16, PyTorch's too, with no BufferError",
)
def test_bfloat16_reaches_the_host():
    array = np.ones(2, tiops.bfloat16)
    assert_same(move_to(tiops.asarray(array), xp=np, device="cpu"), array)


def test_a_tensor_that_needs_a_gradient_reaches_the_host_only_off_the_tape():
    """DLPack refuses it with a BufferError, after which scikit-learn tries `np.asarray`."""
    x = tiops.to_tensor([1.0, 2.0], stop_gradient=False)
    with pytest.raises(tiops.GradientError, match="detach"):
        move_to(x, xp=np, device="cpu")
    with tiops.no_grad():
        assert_same(move_to(x, xp=np, device="cpu"), np.float32([1, 2]))


@pytest.mark.full
def test_labels_may_be_strings():
    names = np.array(["setosa", "versicolor", "virginica"])[iris("float64", np.asarray).classes]
    found, expected = (
        clone(LOGISTIC).fit(x, names).predict(x) for x in (iris("float64", xp.asarray).x for xp in (tiops, np))
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.full
def test_a_missing_value_is_refused():
    with pytest.raises(ValueError, match="contains NaN"):
        PCA().fit(tiops.asarray(np.array([[1.0, np.nan], [2.0, 3.0]])))
