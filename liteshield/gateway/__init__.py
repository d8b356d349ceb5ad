"""The gateway of `network.http`: it ends a workload's TLS, checks each request and adds the policy's headers.

It runs in a sandbox of its own, which holds no other part of the package. So nothing here imports those.
"""
