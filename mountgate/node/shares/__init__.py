"""A stand-in for a file server and for the kernel's NFS and cifs clients, made with FUSE.

In a guest of `matrix`, the same server makes real NFS mounts, with node/nfs.

mount_helper   what mount(8) runs as mount.nfs or mount.cifs
arguments      what that helper's command line asks for
server         the process that serves every mount, and can die, go stale, hang and return
filesystem     one mount: it does FUSE's requests on a directory
daemons        the FUSE daemons of other programs
"""
