"""Van plans: a route for every van, from a forecast and the present stock. docs/plans.md describes the method."""
