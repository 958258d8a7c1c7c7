# SPDX-License-Identifier: Apache-2.0

"""See and steer a running nova-compute, through files in its state_path."""
