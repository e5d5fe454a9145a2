"""What each further bike, given or taken, is worth at each place when a van can first be there."""

import numpy as np

from bikecast.data.arrays import Integers, Reals
from bikecast.data.history import Floats
from bikecast.dispatch.risk import FailureCurves

# A van may find fewer bikes or docks than it was sent for, but no more often than this.
_SHORTFALL_CHANCE = 0.2
_NEGLIGIBLE_CHANCE = 1e-4
_LITTLE = 0.1


class Margins:
    """Places x bikes, in failed trips: what each further bike costs to give, and gains to take.

    Losses never fall and gains never rise. Past a place's `spare` bikes or its `room`, they are infinite.
    """

    def __init__(self, losses: Reals, gains: Reals, spare: Integers, room: Integers) -> None:
        nth, self.spare, self.room = np.arange(losses.shape[1]), spare, room
        self.losses = np.where(nth < spare[:, None], losses, np.inf)
        self.gains = np.where(nth < room[:, None], gains, -np.inf)

    def with_depot(self, spare: int, room: int) -> Margins:
        """Adds a place where bikes are worth nothing. It alone may have more of them than there are columns."""
        losses, gains = (np.pad(values, [(0, 1), (0, 0)]) for values in (self.losses, self.gains))
        return Margins(losses, gains, np.append(self.spare, spare), np.append(self.room, room))

    def after(self, given: Integers, taken: Integers) -> Margins:
        """Returns what is left after these bikes. A place that has given takes nothing, and the reverse."""
        nth = np.arange(self.losses.shape[1])
        losses, gains = (
            np.take_along_axis(values, np.minimum(used[:, None] + nth, nth[-1]), axis=1)
            for values, used in ((self.losses, given), (self.gains, taken))
        )
        return Margins(losses, gains, (self.spare - given) * (taken == 0), (self.room - taken) * (given == 0))

    def eagerness(self) -> tuple[Reals, Reals]:
        """Returns what each place would gain by giving, and by taking, at the price where supply meets demand.

        Prices differ between districts, so every place that anyone would trade with gets a little.
        """
        losses, gains = self.losses, self.gains
        asked, offered = np.sort(losses[losses < gains.max()]), -np.sort(-gains[gains > losses.min()])
        if not (deals := min(len(asked), len(offered))):
            return np.zeros(len(losses)), np.zeros(len(losses))
        last = np.count_nonzero(asked[:deals] < offered[:deals]) - 1
        price = (asked[last] + offered[last]) / 2
        giving, taking = (np.maximum(profits, 0).sum(axis=1) for profits in (price - losses, gains - price))
        return (
            (giving + _LITTLE * giving.mean()) * (losses[:, 0] < offered[0]),
            (taking + _LITTLE * taking.mean()) * (gains[:, 0] > asked[0]),
        )


def station_margins(
    curves: FailureCurves, return_weight: float, stock_at_lead: Floats, later: Integers, spare: Integers, room: Integers
) -> Margins:
    """Returns the stations' margins, averaged over the stock that a van may find.

    `later` is what pending moves add after the lead. A station gives at most `spare`, and takes at most `room`.
    """
    below = stock_at_lead.cumsum(axis=1)
    low, high = ((below < chance).sum(axis=1) + later for chance in (_SHORTFALL_CHANCE, 1 - _SHORTFALL_CHANCE))
    spare, room = np.minimum(spare, low), np.minimum(room, curves.docks - high)
    most = max(spare.max(), room.max(), 1)
    worth = curves.worth[..., 0] - return_weight * curves.worth[..., 1]
    # Centred on each station's own stock, the sum runs over the few changes that are likely.
    likely = stock_at_lead > _NEGLIGIBLE_CHANCE
    lowest, rows = likely.argmax(axis=1), np.arange(len(worth))[:, None]
    width = int((likely.shape[1] - likely[:, ::-1].argmax(axis=1) - lowest).max())
    chances = np.pad(stock_at_lead, [(0, 0), (0, width)])[rows, lowest[:, None] + np.arange(width)]
    stocks = (lowest + later)[:, None] + np.arange(-most, most + width - 1)
    worth_by_change = worth[rows, (stocks + 1).clip(0, worth.shape[1] - 1)]
    around = np.lib.stride_tricks.sliding_window_view(worth_by_change, width, axis=1)
    # A further bike is never worth more than the one before it; rounding must not make it seem so.
    expected = np.minimum.accumulate(np.einsum("skw,sw->sk", around, chances), axis=1).astype(np.float64)
    return Margins(expected[:, most - 1 :: -1], expected[:, most:], spare, room)
