# SPDX-License-Identifier: Apache-2.0

"""Apply the fix to a Nova, revert it, and tell which state it is in."""

import contextlib
import dataclasses
import errno
import logging
import os
import typing as ty

import vifguard
from vifguard import errors
from vifguard.patching import carried
from vifguard.patching import diff
from vifguard.patching import manifest
from vifguard.patching import plan
from vifguard.patching import source
from vifguard.patching import transaction
from vifguard.patching import tree

LOG = logging.getLogger(__name__)


def _apply_command(part: str) -> str:
    return f'vifguard apply --{part}'


class Installation:
    """A Nova, with whatever an earlier apply did to it."""

    def __init__(self, nova: tree.Tree) -> None:
        self.nova = nova
        self.manifest = manifest.load(nova)
        self.entries = self.manifest.files if self.manifest else {}
        self.folders = self.manifest.folders if self.manifest else []

    def stock(self, path: str) -> ty.Optional[bytes]:
        """Read a file as it is without the fix."""
        if path in self.entries:
            return self.entries[path].original
        return self.nova.read(path)

    def replaced(self) -> ty.List[str]:
        """List the files that no longer hold what apply wrote."""
        return [
            path for path, entry in self.entries.items()
            if manifest.digest(self.nova.read(path)) != entry.patched]

    def check_intact(self) -> None:
        replaced = self.replaced()
        if not self.manifest or not replaced:
            return
        if self.manifest.nova != self.nova.version:
            cause = (
                f'Nova was upgraded under the patch, from '
                f'{self.manifest.nova} to {self.nova.version}')
        else:
            cause = 'Nova was upgraded, reinstalled or edited under the patch'
        others = f' and {len(replaced) - 1} more' if replaced[1:] else ''
        raise errors.Error(
            f'{cause}: {replaced[0]}{others} in {self.nova.root} changed. '
            f'Run "{_apply_command(self.manifest.part)} --force" to patch it '
            f'again, or "vifguard revert --force" to clear what is left of '
            f'the patch.')

    def forget_replaced(self) -> ty.List[str]:
        """Treat the files that changed since apply as Nova's own."""
        replaced = self.replaced()
        self.check_removable(replaced)
        self.entries = {
            path: entry for path, entry in self.entries.items()
            if path not in replaced}
        return replaced

    def changes_to(
        self, files: ty.Mapping[str, bytes], keep: ty.Collection[str] = (),
    ) -> ty.List[transaction.Change]:
        """List what it takes to hold these patched files and no others."""
        wanted = {
            path: transaction.Change(path, entry.original, entry.mtime_ns)
            for path, entry in self.entries.items() if path not in keep}
        wanted.update(
            (path, transaction.Change(path, content))
            for path, content in files.items())

        def order(change: transaction.Change) -> ty.Tuple[int, str]:
            # A module arrives before the hooks that import it and leaves
            # after them. The manager's hooks set everything in motion, so
            # they are last in and first out.
            if self.stock(change.path) is None:
                rank = 0 if change.path in files else 4
            elif change.path == carried.MANAGER:
                rank = 3 if files else 1
            else:
                rank = 2
            return rank, change.path

        return sorted(
            (change for change in wanted.values()
             if change.content != self.nova.read(change.path)), key=order)

    def manifest_for(self, files: ty.Mapping[str, bytes]) -> manifest.Manifest:
        entries = {}
        for path, content in files.items():
            original = self.stock(path)
            if path in self.entries:
                mtime_ns = self.entries[path].mtime_ns
            elif original is not None:
                mtime_ns = (self.nova.root / path).stat().st_mtime_ns
            else:
                mtime_ns = None
            entries[path] = manifest.Entry(
                manifest.digest(content), original, mtime_ns)
        folders = transaction.missing_folders(self.nova.root, files)
        return manifest.Manifest(
            vifguard.__version__, self.nova.version, entries,
            sorted({*self.folders, *folders}))

    def was_made_from(self, fix: plan.Plan) -> bool:
        """Tell whether apply would write again what it wrote last time.

        Rendering the files to find out would take seconds, and status runs
        on a timer.
        """
        record = self.manifest
        return record is not None and (
            record.vifguard == vifguard.__version__ and
            record.release == fix.nova.release and
            record.recipe == fix.recipe())

    def carries(self, fix: plan.Plan) -> bool:
        """Tell whether Nova has this very fix without apply's doing."""
        return not self.manifest and carried.is_current(fix)

    def remainder(self, fix: plan.Plan) -> plan.Plan:
        """Return the steps that Nova lacks, were it without apply's doing."""
        self.check_stock_is_known()
        return carried.remainder(fix, self.stock)

    def check_stock_is_known(self) -> None:
        if not self.manifest:
            carried.check_absent(self.nova)

    def _needs_the_rest(self, path: str, kept: ty.Collection[str]) -> bool:
        """Tell whether a file that stays uses what apply wrote elsewhere."""
        content = self.nova.read(path)
        if not content or not path.endswith('.py'):
            return False
        rest = {
            other: entry for other, entry in self.entries.items()
            if other not in kept}
        # An upgrade replaces all of Nova's own files, and an edit only some.
        was_edited = any(entry.original is not None for entry in rest.values())
        if was_edited and carried.has_our_code(
            path, self.nova.read, self.stock,
        ):
            return True
        modules = {
            os.path.splitext(other)[0].replace('/', '.')
            for other, entry in rest.items() if entry.original is None}
        return bool(modules & source.Source(path, content).imports())

    def check_removable(self, kept: ty.Collection[str]) -> None:
        """Refuse to take out code that a file we leave alone still uses."""
        for path in kept:
            if self._needs_the_rest(path, kept):
                raise errors.Error(
                    f'{self.nova.root / path} was changed but still uses the '
                    f'fix, so reverting the rest would break Nova. Reinstall '
                    f'Nova (or delete that file, if it is not one of '
                    f"Nova's), then run this again. If this Nova ships the "
                    f'fix itself, just delete '
                    f'{self.nova.root / manifest.PATH}.')


@contextlib.contextmanager
def reading(nova: tree.Tree) -> ty.Iterator[Installation]:
    """Hold an installation still, and refuse one in a doubtful state."""
    with transaction.locked(nova.root, writing=False):
        if transaction.interrupted(nova.root):
            raise errors.Error(
                f'An apply or revert was interrupted in {nova.root}. Run '
                f'either again before you restart nova-compute.')
        installation = Installation(nova)
        installation.check_intact()
        yield installation


@contextlib.contextmanager
def _writing(nova: tree.Tree) -> ty.Iterator[Installation]:
    try:
        with transaction.locked(nova.root, writing=True):
            if transaction.interrupted(nova.root):
                LOG.warning('Undoing an interrupted run first.')
            transaction.recover(nova.root)
            yield Installation(nova)
    except OSError as error:
        remedy = {
            errno.EACCES: "Run as root, or as the owner of Nova's files",
            errno.EPERM: "Run as root, or as the owner of Nova's files",
            errno.EROFS: 'Patch the image instead, or mount it writable',
            errno.ENOSPC: 'Free some space and run again',
            errno.EDQUOT: 'Free some space and run again',
        }.get(error.errno or 0, 'Correct that and run again')
        try:
            undone = not transaction.interrupted(nova.root)
        except OSError:
            undone = False
        outcome = (
            'Nothing was changed' if undone else
            'Do not restart nova-compute until a run has succeeded')
        raise errors.Error(
            f'Cannot change {nova}: {error}. {outcome}. {remedy}.')


def apply(fix: plan.Plan, force: bool = False) -> bool:
    """Bring a Nova to this version's patch. Tell if any file changed.

    :param force: if Nova was upgraded under the patch, take the files that
        changed for its new originals.
    """
    with _writing(fix.nova) as installation:
        replaced = installation.forget_replaced() if force else []
        if installation.carries(fix):
            return False
        remainder = installation.remainder(fix)
        installation.check_intact()
        if not replaced and installation.was_made_from(fix):
            return False
        files = remainder.files(installation.stock)
        changes = installation.changes_to(files)
        record = dataclasses.replace(
            installation.manifest_for(files), part=fix.part,
            release=fix.nova.release, recipe=fix.recipe())
        if changes or record != installation.manifest:
            # With no file, Nova has all that was asked for by itself.
            content = record.encode() if files else None
            transaction.commit(
                fix.nova.root,
                [*changes, transaction.Change(manifest.PATH, content)],
                prune=installation.folders)
        return bool(changes)


def preview(fix: plan.Plan) -> bytes:
    """Return a summary and the diff of what apply would change, if any."""
    with reading(fix.nova) as installation:
        if installation.carries(fix):
            return b''
        files = installation.remainder(fix).files(installation.stock)
        diffs = {
            change.path: diff.of(
                change.path, fix.nova.read(change.path), change.content)
            for change in installation.changes_to(files)}
    return diff.summary(diffs) + b''.join(diffs.values()) if diffs else b''


def revert(nova: tree.Tree, force: bool = False) -> bool:
    """Take the patch out. Tell if there was one.

    :param force: carry on past files that changed since apply, leaving them
        as they are: the saved originals belong to another Nova.
    """
    with _writing(nova) as installation:
        installation.check_stock_is_known()
        if not installation.manifest:
            return False
        if not force:
            installation.check_intact()
        kept = installation.replaced()
        installation.check_removable(kept)
        transaction.commit(
            nova.root,
            [*installation.changes_to({}, keep=kept),
             transaction.Change(manifest.PATH, None)],
            prune=installation.folders)
        for path in kept:
            LOG.warning('Left as it is, since it changed: %s', path)
        return True


def installed_part(nova: tree.Tree) -> ty.Optional[str]:
    """Tell which part of the fix a Nova has, of whatever version."""
    record = manifest.load(nova)
    return record.part if record else carried.part(nova)


def status(fix: plan.Plan) -> ty.Tuple[bool, str]:
    """Tell whether a Nova has exactly this fix, and describe what it has."""
    nova = fix.nova
    which = 'stable part only' if fix.part == manifest.STABLE else 'full fix'
    with reading(nova) as installation:
        if installation.carries(fix):
            return True, (
                f'{nova} is patched, with no manifest: it carries the series '
                f'of vifguard {vifguard.__version__} ({which}).')
        if not installation.manifest:
            if carried.part(nova):
                return False, (
                    f'{nova} carries another version of the series, or only '
                    f'some of it, with no manifest. Build it again without '
                    f'those patches, and with what "vifguard export" writes.')
            return False, f'{nova} is not patched. Run "vifguard apply".'
        version = installation.manifest.vifguard
        if not installation.was_made_from(fix):
            return False, (
                f'{nova} has another patch than this one (made by vifguard '
                f'{version}). Run "{_apply_command(fix.part)}".')
        return True, f'{nova} is patched by vifguard {version} ({which}).'
