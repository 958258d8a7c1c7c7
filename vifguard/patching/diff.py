# SPDX-License-Identifier: Apache-2.0

"""Write a diff that both git and patch -p1 take."""

import difflib
import hashlib
import io
import typing as ty


def _blob(content: ty.Optional[bytes]) -> str:
    """Return git's id for the content, which git am --3way looks up."""
    if content is None:
        return '0' * 12
    blob = b'blob %d\0%s' % (len(content), content)
    return hashlib.new('sha1', blob, usedforsecurity=False).hexdigest()[:12]


def of(
    path: str, old: ty.Optional[bytes], new: ty.Optional[bytes],
    prefixes: ty.Tuple[str, str] = ('a/', 'b/'),
) -> bytes:
    """Compare two contents of a file, where None means absent."""
    if old == new:
        return b''
    before, after = (prefix + path for prefix in prefixes)
    header = f'diff --git {before} {after}\n'
    if old is None:
        header += 'new file mode 100644\n'
    elif new is None:
        header += 'deleted file mode 100644\n'
    header += f'index {_blob(old)}..{_blob(new)}\n'
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        io.BytesIO(old or b'').readlines(), io.BytesIO(new or b'').readlines(),
        b'/dev/null' if old is None else before.encode(),
        b'/dev/null' if new is None else after.encode())
    return header.encode() + b''.join(
        line if line.endswith(b'\n')
        else line + b'\n\\ No newline at end of file\n'
        for line in lines)


def summary(diffs: ty.Mapping[str, bytes]) -> bytes:
    """Count each file's lines, in a preamble that git and patch skip."""
    rows, added, removed = [], 0, 0
    for path, content in sorted(diffs.items()):
        hunks = content.partition(b'\n@@')[2]
        plus, minus = hunks.count(b'\n+'), hunks.count(b'\n-')
        added, removed = added + plus, removed + minus
        rows.append(f'{plus:+7} {f"-{minus}":>6}  {path}\n')
    return (
        f'Files to change: {len(diffs)}. Lines to add: {added}, to remove: '
        f'{removed}.\n{"".join(rows)}\n').encode()
