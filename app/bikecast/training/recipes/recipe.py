"""The recipe file: which columns, which network, and how to train and test it."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from bikecast.errors import InvalidInputError

BUILT_IN = Path(__file__).parent
ROW_NUMBER = "row"


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TargetSection(_Section):
    column: str
    standardise: bool = True
    floor: float | None = None
    classes: Literal["values", "above_mean"] | None = None


class InputsSection(_Section):
    one_hot: tuple[str, ...] = ()
    standardised: tuple[str, ...] = ()
    unchanged: tuple[str, ...] = ()
    standardise_one_hot: bool = False
    row_number: bool = False


class NetworkSection(_Section):
    hidden: Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], Field(min_length=1, max_length=6)] = (32,)
    activation: Literal["sigmoid", "tanh", "relu"] = "relu"
    squash_outputs: bool = False


class TrainingSection(_Section):
    optimiser: Literal["sgd", "adam", "rmsprop"] = "adam"
    learning_rate: Annotated[float, Field(gt=0, le=1000)] = 0.003
    batch_size: PositiveInt | Literal["all"] = 32
    epochs: Annotated[int, Field(ge=1, le=1_000_000)] = 200
    shuffle: bool = True
    keep: Literal["best", "last", "cross_validated"] = "best"
    folds: Annotated[int, Field(ge=2, le=20)] = 4


class SplitSection(_Section):
    test: PositiveInt | Annotated[float, Field(gt=0, lt=1)] = 0.2
    shuffle: bool = False
    first_rows: PositiveInt | None = None


class ReportSection(_Section):
    name_rows_by: tuple[str, ...] = ()
    day: str | None = None
    baseline: str | None = None


class Recipe(_Section):
    """A recipe file, with a field for each of its sections. docs/recipes.md explains the keys."""

    description: str = ""
    credit: str | None = None
    target: TargetSection
    inputs: InputsSection
    network: NetworkSection = NetworkSection()
    training: TrainingSection = TrainingSection()
    split: SplitSection = SplitSection()
    report: ReportSection = ReportSection()
    words: dict[str, str | dict[str, str]] = {}
    units: dict[str, str] = {}

    @property
    def standardised(self) -> tuple[str, ...]:
        """The input columns that are scaled, with the row number if the recipe asks for it."""
        return (*self.inputs.standardised, ROW_NUMBER) if self.inputs.row_number else self.inputs.standardised

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (*self.inputs.one_hot, *self.inputs.unchanged, *self.standardised)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.input_columns:
            raise ValueError("[inputs] names no column")
        column, uses = Counter(map(str.casefold, (self.target.column, *self.input_columns))).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"{column!r} is named twice among the target and the inputs")
        if self.target.classes and (self.target.floor is not None or self.report.baseline):
            raise ValueError("target.floor and report.baseline are for numbers, not for classes")
        if self.network.squash_outputs and not self.target.classes:
            raise ValueError("network.squash_outputs needs target.classes")
        if unknown := self.words.keys() - set(self.input_columns):
            raise ValueError(f"[words] names {min(unknown)!r}, which is not an input")
        if unknown := self.units.keys() - {self.target.column, *self.input_columns}:
            raise ValueError(f"[units] names {min(unknown)!r}, which is neither the target nor an input")
        return self


def read_recipe(name_or_file: str) -> Recipe:
    """Reads a built-in recipe by its name, or a TOML file."""
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = built_in.get(name_or_file, Path(name_or_file))
    if not path.is_file():
        raise InvalidInputError(
            f"no recipe {name_or_file!r}: give a TOML file or one of {', '.join(built_in)}", "recipe"
        )
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        cause = "is not a key of a recipe" if fault["type"] == "extra_forbidden" else fault["msg"]
        parts = str(path), ".".join(map(str, fault["loc"][:2])), cause.removeprefix("Value error, ")
        raise InvalidInputError(": ".join(filter(None, parts)), "recipe") from None
    except ValueError as error:
        raise InvalidInputError(f"{path} is not a TOML file in UTF-8: {error}", "recipe") from None
