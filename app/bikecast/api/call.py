"""One request to a model, with the few steps that every route is made of."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.types import Receive, Scope

from bikecast.api import limits
from bikecast.api.bodies import Body, encode_in_pieces
from bikecast.api.registry import Model, Served
from bikecast.api.service import Service
from bikecast.api.validation import Shape, invalid_fields, validate, validate_in_pieces
from bikecast.data.weather import WeatherRow
from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import WindowRequest

Document = Mapping[str, Any]
Result = TypeVar("Result")


class VersionQuery(BaseModel):
    """The query string of a model's route. A route with more parameters extends it."""

    model_config = ConfigDict(extra="forbid")

    version: str | None = Field(None, description="Pins a version. Without it, the current one answers.")


class Call:
    __slots__ = ("_body", "_headers", "_query", "_served", "name", "service")

    def __init__(
        self,
        service: Service,
        name: str,
        query: VersionQuery | None,
        headers: Mapping[bytes, bytes],
        receive: Receive,
    ) -> None:
        self.service, self.name, self._query, self._headers = service, name, query, headers
        self._body = Body(receive, service.body_budget)
        self._served: Served | None = None

    def query(self, shape: type[Shape]) -> Shape:
        """The query string, for a route that declared `query=shape`."""
        return self._query if isinstance(self._query, shape) else shape()

    async def served(self) -> Served:
        """The version asked for. It stays the same for this call, whatever is promoted meanwhile."""
        if self._served is None:
            registry, version = self.service.registry, self._query.version if self._query else None
            loaded = registry.loaded(self.name, version)
            self._served = loaded or await self.service.loads.run(lambda: registry.get(self.name, version))
        return self._served

    async def model(self) -> Model:
        return (await self.served()).model

    async def forecaster(self) -> Forecaster:
        forecaster = (await self.served()).forecaster
        if forecaster is None:
            message = f"{self.name} is a table model, which answers predict, activations and neurons"
            raise InvalidInputError(message, "name")
        if self.service.writes_seen.is_behind():
            await self.service.catch_up()
        return forecaster

    async def parse(self, shape: type[Shape]) -> Shape:
        body = await self._read(limits.BODY)
        if len(body) <= limits.INLINE_BYTES:
            return validate(shape, body)
        return await self.service.large.run(lambda: validate(shape, body))

    async def write(self, shape: type[Shape], store: Callable[[Shape], Result]) -> Result:
        """For a body of very many rows. Parsing and storing are one job, so only one is ever held parsed."""
        body = await self._read(limits.BULK_BODY)
        parse = validate if len(body) <= limits.INLINE_BYTES else validate_in_pieces
        return await self.service.writes.run(lambda: store(parse(shape, body)))

    async def provided_weather(self, forecaster: Forecaster, request: WindowRequest) -> Sequence[WeatherRow]:
        """The provider's rows for a forecast; none if there is no provider, no need, or no answer in time."""
        provider = self.service.weather
        return await provider.rows_for(forecaster.model, request) if provider else ()

    async def off_loop(self, work: Callable[[], Result], cells: int = limits.CELLS) -> Result:
        """Runs work in the thread for its size, or refuses with 503 when too much is queued there."""
        return await (self.service.small if cells <= limits.SMALL_CELLS else self.service.large).run(work)

    async def answer_off_loop(self, work: Callable[[], Document], cells: int = limits.CELLS) -> bytes:
        """Like `off_loop`, with the JSON written there too. A route returns the result as it is."""
        return await self.off_loop(lambda: encode_in_pieces(work()), cells)

    def close(self) -> None:
        self._body.release()

    async def _read(self, limit: limits.BodyLimit) -> bytes | bytearray:
        length = self._headers.get(b"content-length")
        if body := await self._body.read(None if length is None else int(length), limit):
            return body
        raise InvalidInputError("the body is empty; send a JSON object, if only {}")


def check_cells(cells: int) -> None:
    if cells > limits.CELLS:
        message = f"hours x stations x quantiles is {cells:,}, and the limit is {limits.CELLS:,}; ask in parts"
        raise TooLargeError(message, "hours")


def parse_query(shape: type[VersionQuery], scope: Scope) -> VersionQuery:
    try:
        return shape.model_validate(dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)))
    except ValidationError as error:
        raise invalid_fields(error) from None
