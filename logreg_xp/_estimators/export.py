"""A fitted model as scikit-learn's own classes."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from .._backend import Array
from .._schema import Category, Schema


def _make_category_encoder(category: Category, name: Any) -> tuple[Any, list[int], Any]:
    """A step that matches values as the model does, the level of each column that it makes, and an example value.

    Levels of plain text need only a ``OneHotEncoder``, which skl2onnx can convert. For others, functions of NumPy and
    pandas first turn the values into text, and every kind of missing value into NaN.
    """
    import pandas as pd

    indices, known = category.indices_by_text, [level for level in category.levels if level is not None]
    if len(set(map(str, known))) < len(known):
        raise ValueError(f"Column {name!r} has two levels with the same text, such as 1 and '1': convert it to text.")
    pairs: list[tuple[Any, int]] = list(indices.items())
    if None in category.places:
        pairs.append((np.nan, category.places[None]))
    texts, levels = zip(*(pair for pair in pairs if not (category.free and pair[1] in category.empty)), strict=True)
    one_hot = OneHotEncoder(categories=[np.array(texts, object)], handle_unknown="error" if category.free else "ignore")
    if indices.keys() == set(category.levels):
        return one_hot, list(levels), texts[0]
    steps = [
        ("objects", FunctionTransformer(np.asarray, kw_args={"dtype": object}, feature_names_out="one-to-one")),
        ("text", FunctionTransformer(pd.DataFrame, kw_args={"dtype": "str"}, feature_names_out="one-to-one")),
        ("one_hot", one_hot),
    ]
    return Pipeline(steps), list(levels), texts[0]


def _encoder(schema: Schema) -> tuple[Any, Array]:
    """A fitted encoder of a table, and the term of each column that it makes."""
    import pandas as pd

    steps, terms, example = [], [], {}
    categories = {category.column: category for category in schema.categories}
    for column, (name, start) in enumerate(zip(schema.names, schema.starts, strict=True)):
        step, levels, value = "passthrough", [0], 0.0
        if category := categories.get(column):
            step, levels, value = _make_category_encoder(category, name)
        steps.append((f"x{column}", step, [column]))
        terms.append(start + np.array(levels))
        example[name] = [value]
    return ColumnTransformer(steps, verbose_feature_names_out=False).fit(pd.DataFrame(example)), np.concatenate(terms)


def to_sklearn(ours: Any) -> Any:
    coef, training = ours._dense_coef(), ours._training
    if training["offset"]:
        raise ValueError("scikit-learn has no offsets, so its model could not predict the same as this one.")
    model = LogisticRegression(
        alpha=training["alpha"],
        l1_ratio=training["l1_ratio"],
        fit_intercept=training["fit_intercept"],
        class_weight=dict(ours.class_weight) if isinstance(ours.class_weight, Mapping) else ours.class_weight,
    )
    model.coef_, model.n_iter_ = coef.copy(), np.array([ours.n_iter_.max()], np.int32)
    model.intercept_, model.classes_, model.n_features_in_ = copy(ours.intercept_), copy(ours.classes_), coef.shape[1]
    if ours._schema is None:
        if hasattr(ours, "feature_names_in_"):
            model.feature_names_in_ = copy(ours.feature_names_in_)
        return model
    encoder, terms = _encoder(ours._schema)
    model.coef_, model.n_features_in_ = coef[:, terms], len(terms)
    return Pipeline([("encode", encoder), ("model", model)])
