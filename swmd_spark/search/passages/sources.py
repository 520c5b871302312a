"""Where the blocks of a corpus are, and how tasks come to them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from swmd_spark.columns import BYTES, LONG, Batch, Columns, Types
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.search.corpus import block_count_of
from swmd_spark.search.passages.block import PassageBlock, block_file
from swmd_spark.search.passages.reader import Passages
from swmd_spark.search.stored import Selection
from swmd_spark.storage.mapped import MappedFile

BlockWork = Callable[[PassageBlock, int], Iterable[Columns]]


class BlockSource(Protocol):
    def __len__(self) -> int: ...

    def map(self, engine: Engine, times: int, work: BlockWork, types: Types) -> Rows:
        """Call `work(block, repetition)` in tasks, `times` times for each block."""


@dataclass(frozen=True)
class PassageCorpus:
    blocks: BlockSource
    types: Types  # of its documents
    count: int  # of passages, with those that a filter or a later change may leave out


class BuiltBlocks:
    """Blocks that are built once from a table of passages, and that the engine keeps as the bytes of their files."""

    def __init__(self, engine: Engine, passages: Passages) -> None:
        self._count = block_count_of(passages.count, passages.words) if passages.count else 0
        if not self._count:
            return
        word_codes = engine.share(passages.word_codes)

        def build(number: int, batch: Batch) -> list[Columns]:
            return [{"number": [number], "content": [b"".join(block_file(word_codes, batch))]}]

        files = passages.rows.group("key", self._count, build, {"number": LONG, "content": BYTES})
        self._files = files.blocks("number", self._count)

    def __len__(self) -> int:
        return self._count

    def map(self, engine: Engine, times: int, work: BlockWork, types: Types) -> Rows:
        def task(number: int, files: list[Batch | None]) -> Iterator[Columns]:
            if files[0] is not None:
                content = np.frombuffer(files[0]["content"][0].as_buffer(), np.uint8).copy()  # aligned and writable
                yield from work(PassageBlock.from_arrays(MappedFile(content).arrays()), number % times)

        tasks = [(block,) for block in range(self._count) for _ in range(times)]
        return engine.cogroup([self._files], tasks, task, types)


def selected_block(file: MappedFile, selection: Selection) -> PassageBlock:
    block = PassageBlock.from_arrays(file.arrays())
    return block.only(selection.mask(block.table))


@dataclass(frozen=True)
class SharedFile:
    """A block of an index, on the disk of every task."""

    path: Shared[Path]
    selection: Shared[Selection]

    def get(self) -> PassageBlock:
        return selected_block(MappedFile.open(LocalPlace(self.path.get())), self.selection.get())


@dataclass(frozen=True)
class SharedBlocks:
    """Blocks that any task can have."""

    blocks: Sequence[Shared[PassageBlock]]

    def __len__(self) -> int:
        return len(self.blocks)

    def map(self, engine: Engine, times: int, work: BlockWork, types: Types) -> Rows:
        blocks = self.blocks

        def task(batch: Batch) -> Iterator[Columns]:
            for number in batch["number"].to_pylist():
                yield from work(blocks[number // times].get(), number % times)

        return engine.numbers(len(blocks) * times).map(task, types)


@dataclass(frozen=True)
class BlockFiles:
    """The files of an index that is too large to share. Each task reads one."""

    places: Sequence[Place]
    selections: Shared[list[Selection]]

    def __len__(self) -> int:
        return len(self.places)

    def are_intact(self, engine: Engine) -> bool:
        def check(_number: int, _time: int, content: np.ndarray) -> list[Columns]:
            return [{"intact": [int(MappedFile(content).matches_checksum())]}]

        return all(engine.files.read(self.places, 1, check, {"intact": LONG}).collect()["intact"].to_pylist())

    def map(self, engine: Engine, times: int, work: BlockWork, types: Types) -> Rows:
        selections = self.selections

        def task(number: int, time: int, content: np.ndarray) -> Iterable[Columns]:
            return work(selected_block(MappedFile(content), selections.get()[number]), time)

        return engine.files.read(self.places, times, task, types)
