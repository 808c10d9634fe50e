"""ClickHouse and OpenSearch, as a client that is not ours sees them."""

import json
from collections.abc import Iterator
from typing import Any, Self

import requests

from tests.harness import unique


class ClickHouse:
    """A new database on a server."""

    def __init__(self, url: str) -> None:
        self.url, self.database = url, "default"
        self.run(f"CREATE DATABASE {(name := unique('test'))}")
        self.database = name

    def run(self, sql: str, **settings: object) -> str:
        parameters = {"database": self.database} | {k: str(v) for k, v in settings.items()}
        answer = requests.post(self.url, params=parameters, data=sql.encode(), timeout=600)
        if not answer.ok:
            raise RuntimeError(answer.text)
        return answer.content.decode(errors="backslashreplace")

    def rows(self, sql: str) -> list[list[Any]]:
        """A fraction comes as its text."""
        text = self.run(
            f"{sql} FORMAT JSONCompactEachRow", output_format_json_quote_64bit_integers=0
        )
        return [json.loads(line, parse_float=str) for line in text.split("\n") if line]

    def column(self, sql: str) -> list[Any]:
        return [row[0] for row in self.rows(sql)]

    def one(self, sql: str) -> Any:
        ((value,),) = self.rows(sql)
        return value

    def fences(self) -> list[str]:
        sql = (
            "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'Alias'"
        )
        return self.column(sql)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.run(f"DROP DATABASE {self.database} SYNC")


class OpenSearch:
    """All that a test makes on the server has a name that starts with `name`."""

    def __init__(self, url: str) -> None:
        self.url, self.name = url, unique("test")

    def call(self, method: str, path: str, body: Any = None, may_fail: bool = False) -> Any:
        answer = requests.request(method, self.url + path, json=body, timeout=600)
        if not answer.ok and not may_fail:
            raise RuntimeError(answer.text)
        return answer.json()

    def create(self, suffix: str = "", **body: object) -> str:
        settings = {"settings": {"number_of_replicas": 0}}
        self.call("PUT", f"/{self.name}{suffix}", settings | body)
        return self.name + suffix

    def make_data_stream_template(self, **template: object) -> None:
        body = {"index_patterns": [f"{self.name}*"], "data_stream": {}, "template": template}
        self.call("PUT", f"/_index_template/{self.name}", body)

    def hits(self, suffix: str = "*") -> Iterator[dict[str, Any]]:
        path = f"/{self.name}{suffix}"
        self.call("POST", f"{path}/_refresh")
        page = self.call(
            "POST", f"{path}/_search?scroll=1m", {"size": 10_000, "seq_no_primary_term": True}
        )
        while hits := page["hits"]["hits"]:
            yield from hits
            page = self.call(
                "POST", "/_search/scroll", {"scroll_id": page["_scroll_id"], "scroll": "1m"}
            )
        if "_scroll_id" in page:
            self.call("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]}, may_fail=True)

    def documents(self, suffix: str = "*") -> dict[str, Any]:
        return {hit["_id"]: hit["_source"] for hit in self.hits(suffix)}

    def count(self) -> int:
        self.call("POST", f"/{self.name}*/_refresh")
        return int(self.call("GET", f"/{self.name}*/_count", may_fail=True).get("count", 0))

    def fences(self) -> list[str]:
        indexes = self.call("GET", f"/{self.name}*/_alias").values()
        return [name for index in indexes for name in index["aliases"] if "FENCE" in name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for kind in ("_data_stream/", "_index_template/", "", "_ingest/pipeline/"):
            self.call("DELETE", f"/{kind}{self.name}*", may_fail=True)
