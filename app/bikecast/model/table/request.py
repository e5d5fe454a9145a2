"""What a table model is asked, and what it answers."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_ROWS = 20_000

Row = dict[str, float | str | bool | None]
Prediction = float | int | str


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rows: Annotated[list[Row], Field(min_length=1, max_length=MAX_ROWS)] = Field(
        description="Each row by column name, in the units of the table that the model was trained on."
    )


class Predictions(BaseModel):
    model: str
    version: str
    predictions: list[Prediction] = Field(description="A number or a class for each row.")
