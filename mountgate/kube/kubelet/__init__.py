"""The real kubelet, with etcd, an API server and containerd, all inside one node."""
