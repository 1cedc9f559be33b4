"""Edits the values in a store of the state directory, as core/storage/leaf.h lays them out."""

import contextlib
import io
import sqlite3


def number(stream):
    (byte,) = stream.read(1)
    return byte if byte < 0x80 else byte - 0x80 + (number(stream) << 7)


def edit_values(path, edit):
    """`edit` takes a key and its value, and gives a value of the same length. Returns how many it changed."""
    changed = 0
    with contextlib.closing(sqlite3.connect(path)) as store, store:
        for id, entries in store.execute("SELECT id, entries FROM leaves").fetchall():
            stream, key = io.BytesIO(entries), b""
            while stream.tell() < len(entries):
                shared, rest, length = number(stream), number(stream), max(number(stream) - 1, 0)
                key, start = key[:shared] + stream.read(rest), stream.tell()
                value = stream.read(length)
                stream.seek(start)
                assert stream.write(new := edit(key, value)) == length
                changed += new != value
            store.execute("UPDATE leaves SET entries = ? WHERE id = ?", [stream.getvalue(), id])
        for key, value in store.execute("SELECT key, value FROM large").fetchall():
            store.execute("UPDATE large SET value = ? WHERE key = ?", [new := edit(key, value), key])
            changed += new != value
    return changed


def raise_version(path, part_of_key):
    """Makes the records with such a key those of a newer release."""
    return edit_values(
        path, lambda key, value: value.replace(b'"version":2', b'"version":3') if part_of_key in key else value
    )
