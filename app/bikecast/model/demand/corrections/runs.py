"""Runs of consecutive hours."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def run_totals(values: Tensor, in_run: Tensor, carried: Tensor | None = None) -> Tensor:
    """For each hour in a run, the sum of `values` over that whole run; 0 for the others. Hours are the last axis.

    `carried` is the sum so far of a run that was going on before the first hour.
    """
    run = (~in_run).cumsum(-1)
    totals = pad(torch.zeros(in_run.shape), [0, 1])
    if carried is not None:
        totals[..., 0] = carried
    return totals.scatter_add_(-1, run, (values * in_run).float()).gather(-1, run).mul_(in_run)


def convincing_runs(evidence: Tensor, threshold: float) -> Tensor:
    """Marks the runs of hours whose evidence adds up to the threshold: a CUSUM test, forwards and backwards."""
    evidence = evidence.double().clamp(-100 * threshold, 2 * threshold)
    forwards, backwards = _best_sums(evidence), _best_sums(evidence.flip(0)).flip(0)
    return (forwards > 0) & (backwards > 0) & (forwards + backwards - evidence >= threshold)


def day_sums(values: Tensor) -> Tensor:
    """The sum of the 24 hours that end with each one. Hours are the first axis."""
    running = values.double().cumsum(0)
    return (running - torch.cat([torch.zeros_like(running[:24]), running[:-24]])).float()


def _best_sums(evidence: Tensor) -> Tensor:
    """For each hour, the largest sum of any run that ends with it."""
    running = evidence.cumsum(0)
    return running - (running - evidence).cummin(0).values
