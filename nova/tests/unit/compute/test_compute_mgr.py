# Only our members of Nova's manager tests. They are copied in by name.
# SPDX-License-Identifier: Apache-2.0


class ComputeManagerUnitTestCase:

    def _store_info_cache(self, info_cache):
        """Make the database have this cache, as it is now."""
        stored = info_cache.obj_clone()
        self.stub_out(
            'nova.compute.utils.refresh_info_cache_for_instance',
            lambda ctxt, instance: setattr(instance, 'info_cache', stored))
