"""The state of a sliding logistic fit: its window's log loss, as a Taylor polynomial in the coefficients."""

from functools import cache
from itertools import combinations_with_replacement

from calibrated_sizing._support.compiled import Floats, inlined
from calibrated_sizing._support.records import Record, Records, SmallInts

HIGHEST_DEGREE = 10
_DEGREES = {1: HIGHEST_DEGREE, 2: 8, 3: 7}


class Fit(Record):
    """A term of the polynomial is a product of coefficients' distances from the anchor."""

    radius: float
    """How far from the anchor the polynomial converges, in the metric."""
    tail: float
    """The size of the first terms left out."""
    smoothing: float
    """How far outcomes are softened; above 0 only for a separable window."""
    curvature: float
    anchor_curvature: float
    """The sum of p (1 - p) over the window, now and when the anchor was set."""
    count: int
    anchored_at: int
    anchored: int
    theta: Floats
    """The coefficients."""
    anchor: Floats
    separator: Floats
    """Coefficients that put every row of a separable window on its own side."""
    gradient: Floats
    step: Floats
    hessian: Floats
    inverse: Floats
    metric: Floats
    metric_inverse: Floats
    """The Hessian at the anchor, and its inverse times the curvature."""
    moments: Floats
    """Each term's coefficient, but for a factorial: a sum over rows."""
    powers: Floats
    """Room for each term's value."""
    share: Floats
    parent: SmallInts
    axis: SmallInts
    order: SmallInts
    """A term of this `order` is its `parent` times the coefficient `axis`, and `share` extends the factorial."""
    held: SmallInts
    """Which slopes are held at zero."""
    chances: Floats
    derivatives: Floats
    central: Floats
    """Room for one row's class probabilities, derivatives of its loss, and central moments."""
    times: SmallInts
    curved: SmallInts
    """The term that is a given one times one coefficient, and times two."""


@cache
def blank_fit(features: int, classes: int) -> Records[Fit]:
    """The state before any outcome."""
    degree = _DEGREES[features]
    terms = [term for n in range(degree + 1) for term in combinations_with_replacement(range(features), n)]
    lower = [term for term in terms if len(term) < degree]
    fits = Fit.zeros(
        1,
        **dict.fromkeys(("theta", "anchor", "separator", "gradient", "step", "held"), features),
        **dict.fromkeys(("hessian", "inverse", "metric", "metric_inverse"), (features, features)),
        **dict.fromkeys(("moments", "powers", "share", "parent", "axis", "order"), len(terms)),
        **dict.fromkeys(("derivatives", "central"), degree + 1),
        chances=classes,
        times=(len(lower), features),
        curved=(sum(len(term) < degree - 1 for term in terms), features, features),
    )
    fit = fits[0]
    for number, term in enumerate(terms[1:], start=1):
        fit.parent[number] = terms.index(term[:-1])
        fit.axis[number] = term[-1]
        fit.order[number] = len(term)
        fit.share[number] = 1 / term.count(term[-1])
    fit.times[:] = [[terms.index(tuple(sorted((*term, j)))) for j in range(features)] for term in lower]
    fit.curved[:] = fit.times[fit.times[: len(fit.curved)]]
    return fits


# With one coefficient the terms are its powers in turn. Saying so, in place of the tables, lets the loops unroll.


@inlined
def parent_of(fit: Fit, term: int) -> int:
    return term - 1 if len(fit.theta) == 1 else int(fit.parent[term])


@inlined
def axis_of(fit: Fit, term: int) -> int:
    return 0 if len(fit.theta) == 1 else int(fit.axis[term])


@inlined
def order_of(fit: Fit, term: int) -> int:
    return term if len(fit.theta) == 1 else int(fit.order[term])


@inlined
def times_one(fit: Fit, term: int, j: int) -> int:
    return term + 1 if len(fit.theta) == 1 else int(fit.times[term, j])


@inlined
def times_two(fit: Fit, term: int, j: int, k: int) -> int:
    return term + 2 if len(fit.theta) == 1 else int(fit.curved[term, j, k])
