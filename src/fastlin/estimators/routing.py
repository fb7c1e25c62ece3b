"""Handing the metadata of a call to an estimator's splitter and scorer."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object

from fastlin.estimators.base import LinearModel


class Routed(NamedTuple):
    splitter: Mapping[str, Any]
    scorer: Mapping[str, Any] | None
    """None unless the scorer's requests decide what it gets."""


class CrossValidating(LinearModel):
    """A model whose `cv` and `scoring` get what they request, under metadata routing."""

    # Not requested by default, so that an outer splitter can have the groups to itself.
    __metadata_request__fit: ClassVar = {"groups": False}
    _scoring_methods: ClassVar[tuple[str, ...]] = ("fit",)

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
