"""What the stand-in kubelet runs: a pod's life, and each kind of pod."""
