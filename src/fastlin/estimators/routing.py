"""Handing the metadata of a call to an estimator's splitter and scorer."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object

from fastlin.arrays import MatrixLike
from fastlin.estimators.base import LinearModel
from fastlin.estimators.calls import fitting
from fastlin.estimators.inputs import read_features


class Routed(NamedTuple):
    splitter: Mapping[str, Any]
    scorer: Mapping[str, Any] | None
    """None unless the scorer's requests decide what it gets."""


type Router = Callable[[Any], Routed]
"""Takes the rows' weights, and shares them and the rest of a fit's metadata out."""


class CrossValidating(LinearModel):
    """A model whose `cv` and `scoring` get what they request, under metadata routing."""

    # Groups are not requested by default, so that an outer splitter can have them to itself.
    __metadata_request__fit: ClassVar = {"groups": False}
    _scoring_methods: ClassVar[tuple[str, ...]] = ("fit",)

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty or the features, and fit on all rows. Weights count as repeats.

        The rows of one of the `groups` stay on one side of each fold. Under metadata routing,
        `params` go to the splitter and the scorer that request them. A model that selects features
        takes `groups` only with ``criterion="cv"``.
        """
        route = functools.partial(self._route, "fit", groups=groups, params=params)
        self._choose_and_fit(read_features(self, X, is_fit=True), y, sample_weight, route)
        return self

    def _choose_and_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, route: Router
    ) -> None:
        """Set the fitted attributes. X has been read."""
        raise NotImplementedError

    def _requesting(self, parameter: str) -> Any:
        """The value of `cv` or `scoring`, if it is an object that can request metadata."""
        value = getattr(self, parameter, None)
        return value if hasattr(value, "get_metadata_routing") else None

    def get_metadata_routing(self) -> MetadataRouter:
        """What this model, its callbacks, its splitter and its scorer request."""
        splitting, scoring = MethodMapping().add(caller="fit", callee="split"), MethodMapping()
        for method in self._scoring_methods:
            scoring.add(caller=method, callee="score")
        router = super().get_metadata_routing()
        router.add(splitter=self._requesting("cv"), method_mapping=splitting)
        return router.add(scorer=self._requesting("scoring"), method_mapping=scoring)

    def _route(
        self, method: str, weights: Any, groups: ArrayLike | None, params: Mapping[str, Any]
    ) -> Routed:
        given = {} if groups is None else {"groups": groups}
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise ValueError(
                    f"{type(self).__name__}.{method} takes {sorted(params)} only if "
                    "enable_metadata_routing=True; see sklearn.set_config."
                )
            return Routed(given, None)
        router = get_routing_for_object(self)
        # Weights and groups are always taken, so only the rest must have been requested.
        router.validate_metadata(method=method, params=params)
        routed = router.route_params(
            caller=method, params={"sample_weight": weights, **given, **params}
        )
        scorer = routed.scorer.score if self._requesting("scoring") else None
        splitter = routed.splitter.get("split", {})
        # Groups reach the folds unasked, unless they were passed for the scorer's sake.
        is_for_scorer = scorer is not None and "groups" in scorer
        return Routed(splitter if is_for_scorer else given | splitter, scorer)
