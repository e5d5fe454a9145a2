"""The requests that /docs offers."""

from typing import Any, NamedTuple


class Example(NamedTuple):
    route: str
    method: str
    operation: dict
    in_path: dict
    query: dict
    body: Any

    def send(self, server, **query):
        path = self.route.format(**self.in_path)
        return server.request(self.method, path, params=self.query | query, json=self.body)


def examples(server):
    """Yields each body of each route, with the parameters that the page fills in."""
    for route, methods in server.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            filled = {"path": {}, "query": {}}
            for parameter in operation.get("parameters", ()):
                if "examples" in parameter:
                    example = next(iter(parameter["examples"].values()))["value"]
                    filled[parameter["in"]][parameter["name"]] = parameter["schema"].get("default", example)
            bodies = [None]
            if "requestBody" in operation:  # without examples of its own, the page would make up filler
                offered = operation["requestBody"]["content"]["application/json"]["examples"]
                bodies = [example["value"] for example in offered.values()]
            yield from (Example(route, method, operation, filled["path"], filled["query"], body) for body in bodies)
