"""Two Ray nodes on loopback. It prints their address. A line of input kills one, and EOF both."""

import os
import sys

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Without this Ray finds its own address by connecting to a public DNS server.
assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"

# Even with the dashboard and usage statistics off, this server asks cloud metadata addresses
# where it is. Nothing here needs it.
assert hasattr(Node, "start_api_server")
Node.start_api_server = lambda *_, **__: None

cluster = Cluster()
for _ in range(2):
    cluster.add_node(
        node_ip_address="127.0.0.1",
        num_cpus=1,
        memory=4 * 10**9,
        resources={"TPU": 0},  # A TPU's type would be read from a metadata address.
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
    )
print(f"address {cluster.address}", flush=True)
for _ in sys.stdin:
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
cluster.shutdown()
