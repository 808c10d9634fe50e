"""A database that lasts for one test or one run."""

from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import urlsplit

import psycopg

from tests.harness import unique


class Database:
    def __init__(self, server_url: str, encoding: str = "UTF8") -> None:
        self.server_url = server_url
        self.name = unique("db")
        self.url = urlsplit(server_url)._replace(path="/" + self.name).geturl()
        self.port = int(urlsplit(server_url).port or 5432)
        self._connection: psycopg.Connection[tuple[Any, ...]] | None = None
        other = f"ENCODING {encoding} LC_COLLATE 'C' LC_CTYPE 'C' TEMPLATE template0"
        with psycopg.connect(server_url, autocommit=True) as connection:
            self.version = connection.info.server_version // 10_000
            options = "" if encoding == "UTF8" else other
            connection.execute(f"CREATE DATABASE {self.name} {options}".encode())

    def url_at(self, port: int | None = None, user: str = "postgres") -> str:
        return f"postgresql://{user}@127.0.0.1:{port or self.port}/{self.name}"

    def connection(self) -> psycopg.Connection[tuple[Any, ...]]:
        if self._connection is None:
            self._connection = psycopg.connect(self.url, autocommit=True, client_encoding="UTF8")
        return self._connection

    def disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def rows(self, sql: str, params: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        cursor = self.connection().execute(sql.encode(), params)
        return cursor.fetchall() if cursor.description else []

    def run(self, sql: str, params: Sequence[object] | None = None) -> None:
        self.rows(sql, params)

    def column(self, sql: str, params: Sequence[object] | None = None) -> list[Any]:
        return [row[0] for row in self.rows(sql, params)]

    def one(self, sql: str, params: Sequence[object] | None = None) -> Any:
        (value,) = self.column(sql, params)
        return value

    def set_default(self, name: str, value: str) -> None:
        """For later sessions. This object's own goes on as it was."""
        self.run(f"ALTER DATABASE {self.name} SET {name} = '{value}'")

    def on_server(self, sql: str) -> None:
        with psycopg.connect(self.server_url, autocommit=True) as connection:
            connection.execute(sql.encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()
        if self.version >= 13:
            self.on_server(f"DROP DATABASE {self.name} WITH (FORCE)")
            return
        self.on_server(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false")
        self.on_server(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{self.name}'"
        )
        self.on_server(f"DROP DATABASE {self.name}")
