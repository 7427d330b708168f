"""--csi-file-server: mountgate plays an NFS or SMB server."""
