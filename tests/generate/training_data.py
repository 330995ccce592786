"""Writes tests/train/data/files with pyarrow and tiktoken, as outside checks."""

import json
import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import regex
import tiktoken

FILES = Path(__file__).resolve().parents[1] / "train" / "data" / "files"
PATTERN = (
    r"""'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}"""
    r"""| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"""
)
PARTS = [
    *("a", "aa", "aaa", "b", "ab", "the", "He", "é", "ß", "日本", "語", "🙂", "\u0301", "ſ"),
    *(" ", " ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u2028", "\u180e", "\x1c"),
    *("'s", "'LL", "'", "1", "234", "½", "٣", ".", "!", "$", "--", "<|reserved_0|>"),
]


def write_parquet_files() -> None:
    """Row i is null if i % 7 == 3, or else "é row N", where N is i % 5 up to row 20, and then i."""
    texts = [None if i % 7 == 3 else f"é row {i % 5 if i < 20 else i}" for i in range(60)]
    nested = [{"text": "inner", "tags": ["x"]}] * len(texts)
    table = pa.table({"meta": nested, "id": range(len(texts)), "text": texts})
    alone = table.select(["text"])
    required = alone.drop_null().cast(pa.schema([pa.field("text", pa.string(), nullable=False)]))
    small_pages = {"data_page_size": 64, "write_batch_size": 8, "dictionary_pagesize_limit": 96}
    plain = {"use_dictionary": False}
    for name, content, options in [
        ("climbmix", alone, {"compression": "zstd", "row_group_size": 25, **plain}),
        ("defaults", table, small_pages),  # the dictionary fills up partway
        ("v2", alone, {"data_page_version": "2.0", "compression": "zstd", **small_pages}),
        ("required", required, {"compression": "none", "write_page_checksum": True}),
        ("brotli", alone, {"compression": "brotli"}),
        ("delta", alone, {"column_encoding": "DELTA_BYTE_ARRAY", **plain}),
    ]:
        path = FILES / f"{name}.parquet"
        pq.write_table(content, path, write_statistics=False, store_schema=False, **options)


def joined(word: list[int], pair: tuple[int, int], token: int) -> list[int]:
    result: list[int] = []
    for symbol in word:
        if result and (result[-1], symbol) == pair:
            result[-1] = token
        else:
            result.append(symbol)
    return result


def train(texts: list[str], count: int) -> list[tuple[int, int]]:
    """BPE in the plainest way: every pair is counted afresh for each merge."""
    words = [list(word.encode()) for text in texts for word in regex.findall(PATTERN, text)]
    merges: list[tuple[int, int]] = []
    while len(merges) < count:
        pairs = Counter(pair for word in words for pair in pairwise(word))
        merges.append(min(pairs.items(), key=lambda item: (-item[1], item[0]))[0])
        words = [joined(word, merges[-1], 255 + len(merges)) for word in words]
    return merges


def write_tokenizer_case() -> None:
    rng = random.Random(1)
    texts = ["".join(rng.choices(PARTS, k=60)) for _ in range(40)]
    merges = train(texts[:20], 188)
    tokens = [bytes([byte]) for byte in range(256)]
    for left, right in merges:
        tokens.append(tokens[left] + tokens[right])
    ranks = {token: rank for rank, token in enumerate(tokens)}
    encoding = tiktoken.Encoding("case", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})
    case = {
        "training": texts[:20],
        "merges": merges,
        "validation": texts[20:],
        "encoded": [encoding.encode_ordinary(text) for text in texts[20:]],
        "bytes": [len(token) for token in tokens],
        "lossy_bytes": [len(encoding.decode([rank]).encode()) for rank in range(len(tokens))],
    }
    (FILES / "tiktoken.json").write_text(json.dumps(case, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    FILES.mkdir(exist_ok=True)
    write_parquet_files()
    write_tokenizer_case()
