"""The cloud that mountgate plays for a plugin with --csi-disk.

pattern   the handles, links and publish_context that the user has described
udev      the device file and the links of an attached disk
disk      one volume's disk: attach it, detach it, and look for its data
contents  what a disk holds before the plugin first sees it
"""
