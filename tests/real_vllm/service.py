"""Stands in for kube-proxy: each new connection goes to a ready pod, and stays with it to its end."""

import itertools
import select
import socket
import socketserver
import threading
from collections import deque
from contextlib import contextmanager, suppress

from tests.cluster.harness import is_ready

_LAG_POLLS, _POLL_SECONDS = 4, 0.5  # endpoints are two seconds behind the pods


@contextmanager
def service(cluster, name):
    """Yields its URL, and the set of the pod addresses that it has connected to."""

    def endpoints():
        if not (found := cluster.get("service", name)):
            return []
        labels = ",".join(f"{key}={value}" for key, value in found["spec"]["selector"].items())
        pods = (pod for pod in cluster.list("pods", labels=labels) if is_ready(pod))
        return [pod["status"]["podIP"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    seen, used, turns, ended = deque([endpoints()], _LAG_POLLS), set(), itertools.count(), threading.Event()

    def follow():
        while not ended.wait(_POLL_SECONDS):
            seen.append(endpoints())

    class Forwarder(socketserver.BaseRequestHandler):
        def handle(self):
            addresses = seen[0]
            address = addresses[next(turns) % len(addresses)]
            used.add(address)
            with suppress(OSError), socket.create_connection((address, 8000)) as pod:
                other = {pod: self.request, self.request: pod}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65_536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forwarder) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        threading.Thread(target=follow, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", used
        finally:
            ended.set()
            server.shutdown()
