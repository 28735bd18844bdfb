"""A short run of the fuzzer, which must reach every route."""

import fuzz
import hard_data

SEEDS = [*range(200), 20298]
SOLVERS = {"cholesky", "qr", "svd", "dual-cholesky", "cg", "cd", "proximal", "decimal", "active-set"}
SOLVERS |= {"newton", "lbfgs", "proximal-newton", "mini-batch-auto", "sgd-auto", "sgd"}
WAYS = {"fit", "partial_fit", "dask", "path", "changed columns", "separable"}
FLAWS = {flaw.__name__ for flaw in hard_data.FLAWS} | {"float32", "extreme_weights", "zero_weights", "rare_class"}


def test_hard_cases_hold_the_invariants_on_every_route():
    reached = set()
    for seed in SEEDS:
        case = fuzz.Case(seed)
        try:
            reached |= case.run()
        except Exception as error:
            error.add_note(f"Seed {seed}: {case.name}")
            raise
    estimators = {name for name in fuzz.lineal.__all__ if hasattr(getattr(fuzz.lineal, name), "fit")}
    assert not (SOLVERS | WAYS | FLAWS | estimators) - reached
