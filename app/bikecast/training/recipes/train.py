"""Trains a recipe on a table, tests it, and stores it as a new version."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bikecast.model import torchscript
from bikecast.model.inspection.table import survey
from bikecast.model.scaling import SCALING_FILE
from bikecast.model.table.model import TableModel, whole_network
from bikecast.model.table.network import Perceptron
from bikecast.store.store import Store
from bikecast.training.promotion import check_kind
from bikecast.training.recipes import assessment
from bikecast.training.recipes.examples import RecipeExamples, Subset, read_examples
from bikecast.training.recipes.facets import facets
from bikecast.training.recipes.fit import FittedPerceptron, ScaledRows, Trainer
from bikecast.training.recipes.recipe import Recipe, read_recipe
from bikecast.training.report.findings import Findings
from bikecast.training.report.neurons import table_neurons
from bikecast.training.report.page import report_files
from bikecast.training.report.table import table_sections

_SURVEYED_ROWS = 5_000


@dataclass(frozen=True)
class TrainedRecipe:
    """A stored version of a table model, and how it did."""

    version: str
    scores: dict[str, float]
    findings: Findings

    @property
    def warnings(self) -> list[str]:
        return self.findings.all_warnings()

    def summary(self) -> str:
        """Returns the scores as lines for a terminal."""
        scores = self.findings.sections[0].tables[0]
        width = max(len(name) for name, _ in scores.rows)
        return "\n".join([f"{scores.caption}:", *(f"  {name:<{width}}  {score}" for name, score in scores.rows)])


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
    """Trains, tests and stores a table model. `recipe` is a built-in one's name or a file.

    The report shows the test rows, so a version that is to be shared does not keep it.
    """
    settings = read_recipe(recipe)
    store.check_writable(name)
    check_kind(store, name, "table")
    examples = read_examples(table, settings, seed)
    training, test = _scaled(examples, examples.training), _scaled(examples, examples.test)
    fitted = Trainer(settings, seed, progress).fit(training, test)

    manifest = _manifest(settings, examples) | {"seed": seed, "epochs": fitted.kept_epoch}
    files = _model_files(fitted.kept, examples)
    model, last_epoch = TableModel(name, "0", manifest, files), None
    if settings.training.keep != "last":
        last_epoch = TableModel(name, "0", manifest, _model_files(fitted.last, examples))
    scores = assessment.scores(settings, examples, model, last_epoch)

    sample = np.random.default_rng(seed).permutation(len(examples.training.table))[:_SURVEYED_ROWS]
    words = facets(settings, examples.columns, examples.training.table.take(sample))
    manifest |= {"survey": survey(model, training.inputs.numpy(), sample, words), "scores": scores}

    held_out = assessment.held_out(settings, examples, model)
    surveyed = TableModel(name, "0", manifest, files)
    dissection = table_neurons(surveyed, test.inputs.numpy(), examples.test.targets, held_out)
    findings = Findings(
        title=name,
        facts={"Recipe": settings.description or Path(recipe).name} | _facts(settings, examples, fitted, seed),
        losses=fitted.losses,
        warnings=[*assessment.baseline_warnings(examples, scores), *examples.warnings],
        whose_scores="These are the stored model's own scores, on test rows that it had not learned from.",
        sections=[*table_sections(scores, held_out, settings.report.baseline), dissection],
    )
    version = store.add(name, files, manifest, partial(report_files, findings) if keep_report else None)
    if promote:
        store.promote(name, version)
    return TrainedRecipe(version, scores, findings)


def _scaled(examples: RecipeExamples, rows: Subset) -> ScaledRows:
    return ScaledRows(torch.from_numpy(examples.scaled_inputs(rows)), torch.from_numpy(examples.scaled_targets(rows)))


def _model_files(perceptron: Perceptron, examples: RecipeExamples) -> dict[str, bytes]:
    network = whole_network(perceptron, examples.columns, examples.target, examples.scaling)
    return torchscript.export(network) | {SCALING_FILE: examples.scaling.to_json()}


def _manifest(recipe: Recipe, examples: RecipeExamples) -> dict[str, Any]:
    return {
        "kind": "table",
        "features": examples.columns.input_names,
        "layers": {f"hidden{depth}": width for depth, width in enumerate(recipe.network.hidden, 1)},
        "columns": examples.columns.model_dump(),
        "target": examples.target.model_dump(),
        "recipe": recipe.model_dump(exclude={"words", "units", "credit"}),
        "words": recipe.words,
        "units": recipe.units,
        "data": {
            "training_rows": len(examples.training.table),
            "test_rows": len(examples.test.table),
            "sha256": examples.digest(),
        },
        "credit": recipe.credit,
    }


def _facts(recipe: Recipe, examples: RecipeExamples, fitted: FittedPerceptron, seed: int) -> dict[str, str]:
    """Returns the lines under the report's title."""
    training, test = examples.training.table, examples.test.table
    widths = [len(examples.columns.input_names), *recipe.network.hidden, len(examples.target.output_names)]
    facts = {
        "Data": f"{training.path.name}: {len(training):,} training rows, {len(test):,} test rows",
        "Network": f"{'-'.join(map(str, widths))}, {recipe.network.activation}",
        "Epoch kept": f"{fitted.kept_epoch:,} of {recipe.training.epochs:,}",
        "Seed": str(seed),
    }
    if not examples.target.classes:
        facts["Interval"] = "from the errors on the training rows"
    if recipe.credit:
        facts["Credit"] = recipe.credit
    return facts
