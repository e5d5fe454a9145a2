"""What a table model is asked."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_ROWS = 20_000

Cell = float | str | bool | None
Row = dict[str, Cell]
Prediction = float | int | str


class PredictRequest(BaseModel):
    """Rows to predict a number or a class for."""

    model_config = ConfigDict(extra="forbid")

    rows: Annotated[list[Row], Field(min_length=1, max_length=MAX_ROWS)] = Field(
        description="Each row by column name, in the units of the table that the model was trained on."
    )
