"""Unpenalised fits on a chosen subset of the features: forward selection, and the L0 models."""

from dataclasses import KW_ONLY

from fastlin.estimators.labels import ClassWeight
from fastlin.estimators.parameters import parameters
from fastlin.estimators.subset_base import BestSubset, Forward, SubsetClassifier, SubsetRegressor


class ForwardSelectionRegressor(Forward, SubsetRegressor):
    """Least squares on features that are added one at a time, the most useful first.

    It is also a selector, with `get_support` and `transform`. The columns' units never matter.

    Parameters
    ----------
    n_features_to_select : int, optional
        Take exactly this many. By default it stops when no feature improves the score.
    criterion : {"ebic", "bic", "aic", "cv", "test"}
        The score: an information criterion, the cross-validated loss, or the p-value of the F test
        (for classes, the score test). The extended BIC holds where features outnumber rows. "cv"
        runs the whole search in each fold, and takes the size whose held-out loss is least.
    alpha : float, optional
        Makes the score ``mean(r²) / 2 + alpha * n_features``, in place of an information criterion.
    level : float
        For "test". It is divided by the number of candidates.
    cv : int, splitter or list of (train, test), default: 5 folds
    backward : bool
        Whether to drop features that later ones have made useless.
    fit_intercept, n_jobs
        As in `LinearRegression`.

    Attributes
    ----------
    coef_, intercept_
        As in `LinearRegression`, with zeros for the features left out.
    support_ : boolean array of shape (n_features,)
    order_, scores_ : arrays
        The chosen features in their order of entry, and the score or p-value at each entry.
    steps_ : list of (feature, is_entry, score)
        Every step, the backward ones too.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlin import ForwardSelectionRegressor
    >>> X, noise = np.split(np.random.default_rng(0).standard_normal((200, 501)), [500], axis=1)
    >>> y = X[:, 7] - X[:, 3] + noise[:, 0]
    >>> ForwardSelectionRegressor().fit(X, y).get_support(indices=True)
    array([3, 7])
    """


@parameters
class ForwardSelectionClassifier(Forward, SubsetClassifier):
    """`ForwardSelectionRegressor` for logistic regression. Candidates are ranked by score tests.

    `alpha` is added to the mean log loss. `multi_class` and `class_weight` are as in `LinearSVC`.
    With three classes or more, each binary model chooses its features: `support_` is their union.
    `order_`, `scores_` and `steps_` are then lists with an entry per model.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlin import ForwardSelectionClassifier
    >>> X, noise = np.split(np.random.default_rng(0).standard_normal((200, 501)), [500], axis=1)
    >>> y = X[:, 7] - X[:, 3] + noise[:, 0] > 0
    >>> ForwardSelectionClassifier().fit(X, y).get_support(indices=True)
    array([3, 7])
    """

    _: KW_ONLY
    multi_class: str = "ovr"
    class_weight: ClassWeight = None


class L0Regressor(BestSubset, SubsetRegressor):
    """Searches for the subset of features on which least squares does best.

    It follows a path of sizes, and exchanges features until no one exchange lowers the loss. That
    need not be the best subset, though on small problems it nearly always is.

    Parameters
    ----------
    n_features_to_select : int, optional
    alpha : float, optional
        Instead, minimise ``mean(r²) / 2 + alpha * n_features``.
    criterion : {"ebic", "bic", "aic"}
        Chooses the size if neither is given, up to half the number of rows.
    fit_intercept, n_jobs
        As in `LinearRegression`.

    Attributes
    ----------
    coef_, intercept_, support_
        As in `ForwardSelectionRegressor`. It is a selector too.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlin import L0Regressor
    >>> X, noise = np.split(np.random.default_rng(0).standard_normal((200, 501)), [500], axis=1)
    >>> L0Regressor().fit(X, X[:, 7] - X[:, 3] + noise[:, 0]).get_support(indices=True)
    array([3, 7])
    """


@parameters
class L0Classifier(BestSubset, SubsetClassifier):
    """`L0Regressor` for logistic regression, with classes as in `ForwardSelectionClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlin import L0Classifier
    >>> X, noise = np.split(np.random.default_rng(0).standard_normal((200, 501)), [500], axis=1)
    >>> L0Classifier().fit(X, X[:, 7] - X[:, 3] + noise[:, 0] > 0).get_support(indices=True)
    array([3, 7])
    """

    _: KW_ONLY
    multi_class: str = "ovr"
    class_weight: ClassWeight = None
