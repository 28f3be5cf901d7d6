"""The workloads that are raced, by group."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from .workloads import (
    Maker,
    at_c,
    at_each_c,
    bundled,
    chained,
    counts,
    embeddings,
    from_file,
    heavy_tails,
    independent,
    lasso,
    prepared,
    rare_dummies,
    raw,
    sorted_rows,
    standardised,
    survey,
    varied,
)

_middling = partial(chained, n=400_000, p=40)

GROUPS: dict[str, dict[str, Maker]] = {
    "dense": {
        "tall independent": partial(independent, n=1_000_000, p=50),
        "tall raw": raw,
        "medium correlated": partial(chained, n=50_000, p=500),
        "embeddings 10": partial(embeddings, k=10),
        "embeddings 100": partial(embeddings, k=100),
        "tiny binary": partial(independent, n=1000, p=10),
        "wide": partial(independent, n=200, p=20_000, used=50),
        "iris": bundled(datasets.load_iris),
        "breast cancer": bundled(datasets.load_breast_cancer),
        "digits": bundled(datasets.load_digits),
    },
    "sparse": {"sparse counts": counts},
    "lasso": {
        "lasso tall": lasso(partial(chained, n=100_000, p=100, used=20), 0.01),
        "lasso wide": lasso(partial(chained, n=200, p=20_000, used=20, strength=4.0), 0.1),
        "lasso sparse": lasso(counts, 0.002),
    },
    "l1": at_each_c(
        {
            "medium": partial(chained, n=6000, p=300, used=30),
            "wide": partial(chained, n=300, p=6000, used=20, strength=4.0),
            "classes": partial(chained, n=3000, p=80, k=5, used=20),
        }
    ),
    "corners": {
        "heavy tails": heavy_tails,
        "rare dummies": rare_dummies,
        "rare classes": partial(chained, n=100_000, p=30, k=6, strength=1.0, shift=np.arange(6) * -1.5),
        "sorted rows": sorted_rows,
        "weak penalty": varied(_middling, alpha=lambda rng, work: 1e-4),
        "no penalty": varied(_middling, alpha=lambda rng, work: 0.0),
        "weights": varied(_middling, weights=lambda rng, work: rng.lognormal(size=len(work.y))),
        "Fortran order": varied(_middling, X=lambda rng, work: np.asfortranarray(work.X)),
        "DataFrame": varied(_middling, X=lambda rng, work: pd.DataFrame(work.X).add_prefix("x")),
    },
    "prepared": {
        "Gaussian tiny": partial(independent, n=400, p=8),
        "Gaussian small": partial(independent, n=3000, p=15),
        "Gaussian medium": partial(independent, n=10_000, p=100),
        "Gaussian broad": partial(independent, n=10_000, p=1000),
        "standardised": partial(standardised, n=80_000, p=80),
        "standardised classes": partial(standardised, n=10_000, p=50, k=4),
        "wine": bundled(datasets.load_wine),
        "affairs": survey("fair", "affairs"),
        "doctor visits": survey("randhie", "mdvis"),
        "party": survey("anes96", "PID", lambda values: values),
    },
    # The solver must not be tuned to these. Any that it is tuned to must be replaced.
    "fresh": {
        "raw, tall": partial(chained, n=550_000, p=32),
        "raw, mixed units": partial(raw, n=90_000, p=45, dummies=15),
        "raw, many columns": partial(chained, n=30_000, p=220),
        "raw, wide": partial(chained, n=160, p=11_000, k=4, used=30),
        "raw, word counts": partial(counts, n=45_000, p=25_000, words=50),
        "raw, lasso": lasso(partial(chained, n=35_000, p=180, used=25), 0.02),
        "raw, small": partial(chained, n=700, p=12, k=3),
        "raw, travel mode": survey("modechoice", "choice"),
        "standardised, tall": prepared(partial(raw, n=200_000, p=24, dummies=8)),
        "standardised, C=0.1": prepared(partial(chained, n=15_000, p=140), C=0.1),
        "standardised, classes": partial(standardised, n=25_000, p=36, k=7),
        "standardised breast cancer": prepared(bundled(datasets.load_breast_cancer)),
        "digits from 0 to 1": prepared(bundled(datasets.load_digits), unit_range=True),
        "tf-idf, C=10": prepared(partial(counts, n=20_000, p=30_000, words=80), C=10),
        "tf-idf, classes": prepared(partial(counts, n=9000, p=12_000, words=35, k=8), C=10),
        "embeddings, C=10": at_c(partial(embeddings, k=20, n=12_000, p=512), 10),
    },
}

#: The files that are also raced under a lasso: how many of their rows, and at which ``Cs``.
L1_FILES = {
    "sms_spam": (None, (0.01, 1, 100)),
    "imdb": (None, (0.01, 1, 100)),
    "usps": (3000, (0.01, 1, 100)),
    "clinc_words": (None, (0.01, 0.1)),
}


def _prepared_from(path: Path) -> dict[str, Maker]:
    """The workloads that a known file adds to the group "prepared"."""
    read = partial(from_file, path)
    return {
        "adult": {"adult, standardised": prepared(read)},
        "spambase": {"spambase, standardised": prepared(read)},
        "imdb": {"imdb, tf-idf, C=10": prepared(read, C=10)},
        "sms_spam": {"sms_spam, tf-idf, C=10": prepared(read, C=10)},
        "clinc_words": {"clinc_words, tf-idf, C=10": prepared(read, C=10)},
        "clinc_embeddings": {"clinc_embeddings, C=100": at_c(partial(read, classes=77), 100)},
    }.get(path.stem, {})


def catalogue(folder: Path | None = None) -> dict[str, tuple[str, Maker]]:
    """Each workload's group and maker, by name."""
    found = {name: (group, make) for group, makers in GROUPS.items() for name, make in makers.items()}
    for path in sorted(folder.glob("*.npz")) if folder else []:
        if not path.stem.startswith("clinc_"):  # Those two are raced only as people prepare them.
            with np.load(path) as file:
                found[path.stem] = "dense" if "X" in file else "sparse", partial(from_file, path)
        found |= {name: ("prepared", make) for name, make in _prepared_from(path).items()}
        if path.stem in L1_FILES:
            rows, Cs = L1_FILES[path.stem]
            makers = at_each_c({path.stem: partial(from_file, path, rows=rows)}, Cs)
            found |= {name: ("l1", make) for name, make in makers.items()}
    return found
