"""Trains a recipe on a table, tests it, and stores it as a new version."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bikecast.errors import DamagedVersionError, InvalidInputError
from bikecast.model import torchscript
from bikecast.model.inspection.table import survey
from bikecast.model.scaling import SCALING_FILE
from bikecast.model.table.model import TableModel
from bikecast.store.store import Store
from bikecast.training.recipes import assessment
from bikecast.training.recipes.examples import Examples, examples
from bikecast.training.recipes.facets import facets
from bikecast.training.recipes.fit import Trainer
from bikecast.training.recipes.recipe import Recipe, read_recipe
from bikecast.training.report.findings import Findings
from bikecast.training.report.page import REPORT_FILE, render

_SURVEYED_ROWS = 5_000


@dataclass(frozen=True)
class TrainedRecipe:
    version: str
    scores: dict[str, float]
    findings: Findings

    @property
    def warnings(self) -> list[str]:
        return self.findings.all_warnings()

    def summary(self) -> str:
        scores = self.findings.worded_scores()
        lines = (f"  {name:<{max(map(len, scores))}}  {score}" for name, score in scores.items())
        return "\n".join([f"On {len(self.findings.held_out.actual):,} rows that it had not learned from:", *lines])


def train_recipe(
    table: Path,
    recipe: str,
    name: str,
    store: Store,
    seed: int = 0,
    promote: bool = True,
    progress: Callable[[float], None] | None = None,
    keep_report: bool = True,
) -> TrainedRecipe:
    """`recipe` is a built-in one's name or a file. The report shows the test rows, so a shared version has none."""
    plan = read_recipe(recipe)
    store.check_writable(name)
    _check_kind(store, name)
    rows = examples(table, plan, seed)
    offset, factor = rows.target.unit(rows.scaling)
    training, test = (
        (torch.from_numpy(part.inputs), torch.from_numpy((part.targets - offset) / (factor or 1)).float())
        for part in (rows.training, rows.test)
    )
    fit = Trainer(plan, seed, progress).fit(training, test)

    manifest = _manifest(plan, rows) | {"seed": seed, "epochs": fit.epochs}
    files = torchscript.export(fit.network) | {SCALING_FILE: rows.scaling.to_json()}
    model = TableModel(name, "0", manifest, files)
    sample = np.random.default_rng(seed).permutation(len(rows.training.table))[:_SURVEYED_ROWS]
    words = facets(plan, rows.columns, rows.training.table.take(sample))
    manifest["survey"] = survey(model, rows.training.inputs, sample, words)

    held_out = assessment.held_out(plan, rows, model)
    scores = assessment.scores(plan, rows, model, fit.last_epoch_test_outputs.numpy() * factor + offset)
    own, baseline, *_ = scores.values()
    losing = [f"A plain guess does better on the test rows: its error is {baseline:.3g}, and the model's {own:.3g}."]
    shape = [len(rows.columns.input_names), *plan.network.hidden, len(rows.target.output_names)]
    facts = {
        "Recipe": plan.description or Path(recipe).name,
        "Data": f"{table.name}: {len(training[0]):,} training rows, {len(test[0]):,} test rows",
        "Network": f"{'-'.join(map(str, shape))}, {plan.network.activation}",
        "Epoch kept": f"{fit.epochs:,} of {plan.training.epochs:,}",
        "Seed": str(seed),
        **({} if rows.target.classes else {"Interval": "from the errors on the training rows"}),
        **({"Credit": plan.credit} if plan.credit else {}),
    }
    warnings = [*losing * (own > baseline), *rows.warnings]
    findings = Findings(name, facts, scores, fit.losses, held_out, warnings, plan.report.baseline or Findings.baseline)
    version = store.add(
        name, files | ({REPORT_FILE: render(findings)} if keep_report else {}), manifest | {"scores": scores}
    )
    if promote:
        store.promote(name, version)
    return TrainedRecipe(version, scores, findings)


def _manifest(recipe: Recipe, rows: Examples) -> dict[str, Any]:
    return {
        "kind": "table",
        "features": rows.columns.input_names,
        "layers": {f"hidden{depth}": width for depth, width in enumerate(recipe.network.hidden, 1)},
        "columns": rows.columns.model_dump(),
        "target": rows.target.model_dump(),
        "recipe": recipe.model_dump(exclude={"words", "credit"}),
        "data": {"training_rows": len(rows.training.table), "test_rows": len(rows.test.table), "sha256": rows.digest()},
        "credit": recipe.credit,
    }


def _check_kind(store: Store, name: str) -> None:
    """Dispatch would lose its forecasts the moment a table model became current under their name."""
    with suppress(DamagedVersionError):
        if (current := store.current(name)) and store.manifest(name, current)["kind"] != "table":
            raise InvalidInputError(f"{name} is a demand model; give the recipe's model another --name", "name")
