# SPDX-License-Identifier: Apache-2.0

"""What is run on the cloud: the demo, the suites, the soaks and the timing."""
