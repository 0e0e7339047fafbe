"""Each rule's cost, and the joint solve against cvxpy re-solving one parametrised problem."""

from functools import partial

import cvxpy as cp
import numpy as np
from common import market, once, peak_megabytes, seconds, show

import calibrated_sizing as cs
from calibrated_sizing.portfolio.joint import Total, Unknown, solve
from calibrated_sizing.rules import RULES

SYMBOLS, PROBLEMS, GROSS, NET = 50, 40, 3.0, 1.0


def problem(rng):
    correlation = np.corrcoef(rng.normal(size=(SYMBOLS, 250)) + rng.normal(size=250))
    unknowns = Unknown.zeros(SYMBOLS)
    unknowns["side"], unknowns["risk"] = rng.choice([1, 1, -1], SYMBOLS), 0.015 * rng.lognormal(0, 0.4, SYMBOLS)
    unknowns["wanted"], unknowns["band"] = np.abs(rng.normal(0, 0.015, SYMBOLS)), 1e-4 / unknowns["risk"]
    per_weight = unknowns["side"] * unknowns["risk"]
    unknowns["wanted"] *= unknowns["side"]
    unknowns["held"] = per_weight * rng.uniform(0, 0.1, SYMBOLS)
    unknowns["lowest"], unknowns["highest"] = np.minimum(0.5 * per_weight, 0), np.maximum(0.5 * per_weight, 0)
    return correlation, unknowns


def joint_solve():
    rng = np.random.default_rng(0)
    problems = [problem(rng) for _ in range(PROBLEMS)]
    size, added = cp.Variable(SYMBOLS, nonneg=True), cp.Variable(SYMBOLS, nonneg=True)
    root, (edge, side, held) = cp.Parameter((SYMBOLS, SYMBOLS)), (cp.Parameter(SYMBOLS) for _ in range(3))
    limits = [size <= 0.5, added >= size - held, cp.sum(size) <= GROSS, cp.abs(side @ size) <= NET]
    peer = cp.Problem(cp.Minimize(cp.sum_squares(root @ size) / 2 - edge @ size + cp.sum(added)), limits)

    def with_cvxpy(solver):
        for correlation, p in problems:
            root.value = 100 * np.linalg.cholesky(correlation).T * p["side"] * p["risk"]
            edge.value, held.value = 1e4 * abs(p["wanted"]) * p["risk"], abs(p["held"]) / p["risk"]
            side.value = p["side"]
            peer.solve(solver)

    totals, members = Total.zeros(3), np.zeros((1, 1), np.int64)
    totals["lowest"], totals["highest"] = [-np.inf, -np.inf, -NET], [np.inf, GROSS, NET]
    ours = seconds(lambda: [solve(*one, totals, members) for one in problems])
    theirs = min(seconds(partial(with_cvxpy, solver)) for solver in ("OSQP", "CLARABEL"))
    assert np.abs(size.value - abs(problems[-1][1]["x"]) / problems[-1][1]["risk"]).max() < 1e-3
    show(f"joint solve, {SYMBOLS} symbols", ours / PROBLEMS, theirs / PROBLEMS, "cvxpy")


def main():
    for bars in 5000, 200_000:
        frame = market(bars)
        rules = [kind(long=1) if kind is cs.TopK else kind() for kind in RULES]
        for rule in [*rules, cs.Kelly(tolerance={"drawdown": 0.3, "chance": 0.1})]:
            name = "kelly with a tolerance" if getattr(rule, "tolerance", None) else rule.type
            show(
                f"whole pipeline under {name}, a bar of {bars:,}",
                seconds(lambda r=rule, f=frame: cs.Pipeline(rule=r).update(f)) / bars,
            )
    joint_solve()
    setup = "frame = universe(2520, 500)"
    work = "cs.Pipeline(frame['symbol'].unique(), max_weight=0.05, max_gross=2).update(frame)"
    took = once(lambda: print(f"joint weights, 500 symbols over ten years: {peak_megabytes(setup, work)[1]} MB"))
    show("  as a whole process", took)


if __name__ == "__main__":
    main()
