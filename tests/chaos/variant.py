"""What the command line changes about a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variant:
    tasks: int
    scope: str | None  # Each sink draws its own if there is none.
    hot_rows: bool
    on_disk: bool

    @property
    def ttl_seconds(self) -> int:
        """IDs stay on disk only while more of them are remembered than memory holds."""
        return 300 if self.on_disk else 60

    @property
    def records_per_transaction(self) -> int:
        return 100 if self.on_disk else 25

    @property
    def backlog(self) -> int:
        """So many records come first, so that even a short run has IDs on disk."""
        return 80_000 if self.on_disk else 0

    @property
    def batch_sizes(self) -> list[int]:
        """In small batches, the HTTP sink would take minutes over the backlog."""
        return [1000] if self.on_disk else [50, 1000]
